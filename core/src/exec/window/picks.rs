//! `lag`, `lead`, `first_value`, `last_value` and `nth_value`: the value of one row, counted from an end of a frame.
//!
//! `lag(x, 2)` is the second last of the rows before the current one, and `lead(x, 2)` the second of those after it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_plan::windows::WindowUDFExpr;

use super::frames::{Edge, Frames};
use super::tape::{Tape, TapeCursor};
use crate::batch::RowBytes;
use crate::error::{Error, Result};

/// One result holds no more of the tape's batches.
const MOST_SOURCES: usize = 4;

pub struct Picker {
    /// The first row is 1 and the last is -1.
    count: isize,
    column: usize,
    /// With `IGNORE NULLS`, the tape's marks of the rows that count.
    counted: Option<usize>,
    /// If there is no such row.
    default: ScalarValue,
    cursor: TapeCursor,
    /// The last row that was picked.
    last: Option<usize>,
}

impl Picker {
    pub fn new(name: &str, window: &StandardWindowExpr, tape: &mut Tape) -> Result<(Frames, Self)> {
        let unknown = || Error::internal(format!("{name} is an unknown window function"));
        let call = window.get_standard_func_expr().as_any().downcast_ref::<WindowUDFExpr>().ok_or_else(unknown)?;
        let literal = |argument: usize| Some(call.args().get(argument)?.downcast_ref::<Literal>()?.value());
        let number = match literal(1).map(|number| number.cast_to(&DataType::Int64)) {
            Some(Ok(ScalarValue::Int64(number))) => number.unwrap_or(0).clamp(-(1 << 62), 1 << 62) as isize,
            _ => 1,
        };
        // DataFusion shows it in no other way. The tests of `IGNORE NULLS` fail should this text change.
        let mut ignores_nulls = format!("{call:?}").ends_with("ignore_nulls: true }");
        let (count, start, end) = match (name, if name == "lag" { -number } else { number }) {
            ("lag" | "lead", 0) => {
                ignores_nulls = false;
                (1, Edge::Rows(0), Edge::Rows(1))
            }
            ("lag" | "lead", count @ ..0) => (count, Edge::PartitionStart, Edge::Rows(0)),
            ("lag" | "lead", count) if ignores_nulls => (count, Edge::Rows(1), Edge::PartitionEnd),
            ("lag" | "lead", count) => (count, Edge::Rows(1), Edge::Rows(count + 1)),
            ("first_value" | "last_value" | "nth_value", count) => {
                let Frames { start, end } = Frames::new(window, tape)?;
                (if name == "last_value" { -1 } else { count }, start, end)
            }
            _ => return Err(unknown()),
        };
        let column = tape.keep(window.expressions().first().ok_or_else(unknown)?)?;
        let data_type = tape.schema().field(column).data_type();
        let default = match literal(2).filter(|default| !default.is_null()) {
            Some(default) => default.cast_to(data_type)?,
            None => ScalarValue::try_new_null(data_type)?,
        };
        let counted = ignores_nulls.then(|| tape.mark_values(column));
        Ok((Frames { start, end }, Self { count, column, counted, default, cursor: TapeCursor::default(), last: None }))
    }

    /// The first row that it may need from the tape after this frame.
    pub fn needed_row(&self, frame: &Range<usize>, is_growing: bool) -> usize {
        match self.last.filter(|last| *last >= frame.start) {
            // The rest of the partition picks the same row, which the cursor has.
            Some(_) if is_growing && self.count > 0 => usize::MAX,
            Some(last) => last,
            None => frame.start,
        }
    }

    #[inline]
    fn pick(&self, frame: &Range<usize>, tape: &Tape) -> Option<usize> {
        let nth = |rows: Range<usize>| {
            let index = if self.count < 0 {
                rows.end.checked_add_signed(self.count)
            } else {
                (rows.start + self.count as usize).checked_sub(1)
            };
            index.filter(|index| rows.contains(index))
        };
        let Some(marks) = self.counted.map(|counted| tape.marked_values(counted)) else { return nth(frame.clone()) };
        nth(marks.count_before(frame.start)..marks.count_before(frame.end)).map(|index| marks.row_of(index))
    }

    /// Ends early once the values take `most_bytes`.
    pub async fn evaluate(&mut self, frames: &[Range<usize>], most_bytes: usize, tape: &mut Tape) -> Result<ArrayRef> {
        let mut sources = vec![self.default.to_array()?];
        let default_bytes = RowBytes::of(&sources[0]).at(0);
        let (mut indices, mut bytes) = (Vec::with_capacity(frames.len()), 0);
        // Of the last source.
        let (mut rows, mut row_bytes) = (0..0, RowBytes::default());
        for frame in frames {
            match self.pick(frame, tape) {
                Some(row) => {
                    if !rows.contains(&row) {
                        if sources.len() > MOST_SOURCES {
                            break;
                        }
                        self.cursor.seek(tape, row).await?;
                        row_bytes = RowBytes::of(sources.push_mut(Arc::clone(&self.cursor.columns[self.column])));
                        rows = self.cursor.rows.clone();
                    }
                    indices.push((sources.len() - 1, row - rows.start));
                    bytes += row_bytes.at(row - rows.start);
                    self.last = Some(row);
                }
                None => {
                    indices.push((0, 0));
                    bytes += default_bytes;
                }
            }
            if bytes >= most_bytes {
                break;
            }
        }
        Ok(interleave(&sources.iter().map(|source| source.as_ref()).collect::<Vec<&dyn Array>>(), &indices)?)
    }
}
