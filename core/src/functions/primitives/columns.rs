//! Arguments as plain arrays, and results that count their bytes as they grow.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Float64Array, Int64Array, ListArray, NullBufferBuilder, StringViewArray, StringViewBuilder,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};

use crate::error::{ErrorKind, Result};
use crate::functions::guard::MAX_VALUE_BYTES;
use crate::runtime::{checkpoint, meter};

/// A result is charged to its query, and passes a checkpoint, whenever it has grown by this much.
const STEP_BYTES: usize = 1 << 20;
const VIEW_BYTES: usize = 16;

/// A kernel that may give NULL for any row, from its name, its result's type, and a function of arrays.
macro_rules! kernel {
    ($name:literal, |$types:ident| $result:expr, $function:expr) => {
        $crate::kernels::Kernel::nullable(
            $name,
            |$types| Ok($result),
            |arguments, _| $crate::kernels::on_arrays(arguments, $function),
        )
    };
    ($name:literal, $result:expr, $function:expr) => {
        kernel!($name, |_types| $result, $function)
    };
}
pub(super) use kernel;

pub fn texts(values: &ArrayRef) -> Result<StringViewArray> {
    Ok(cast(values, &DataType::Utf8View)?.as_string_view().clone())
}

pub fn integers(values: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(values, &DataType::Int64)?.as_primitive().clone())
}

pub fn doubles(values: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(values, &DataType::Float64)?.as_primitive().clone())
}

pub fn list_of_texts() -> DataType {
    DataType::new_list(DataType::Utf8View, true)
}

/// An array of what `compute` gives for each pair of values. Where one is NULL, so is the result.
pub fn each_pair<A, B, T, Array: FromIterator<Option<T>> + arrow::array::Array + 'static>(
    firsts: impl IntoIterator<Item = Option<A>>,
    seconds: impl IntoIterator<Item = Option<B>>,
    mut compute: impl FnMut(A, B) -> Result<Option<T>>,
) -> Result<ArrayRef> {
    let row = |(first, second): (Option<A>, Option<B>)| first.zip(second).map_or(Ok(None), |(a, b)| compute(a, b));
    Ok(Arc::new(firsts.into_iter().zip(seconds).map(row).collect::<Result<Array>>()?))
}

/// What was made of a text, such as a compiled pattern. The next row mostly has the same text.
pub struct Latest<T>(Option<(String, T)>);

impl<T> Latest<T> {
    pub const NONE: Self = Self(None);

    pub fn get(&mut self, text: &str, make: impl FnOnce(&str) -> Result<T>) -> Result<&mut T> {
        self.0.take_if(|(known, _)| known != text);
        Ok(match &mut self.0 {
            Some((_, made)) => made,
            unknown => &mut unknown.insert((text.to_owned(), make(text)?)).1,
        })
    }
}

/// Fails once one value that is being written is too long.
pub fn check_length(text: &str) -> Result<()> {
    if text.len() < STEP_BYTES {
        return Ok(());
    }
    checkpoint::check()?;
    if text.len() as u64 > MAX_VALUE_BYTES / 4 {
        let cause = format!("a text that a function writes is over the limit of {} MiB", MAX_VALUE_BYTES >> 22);
        return Err(ErrorKind::Exhausted.because(cause));
    }
    Ok(())
}

/// A column of texts, or with `end_list` and `finish_lists` one of lists of them.
#[derive(Default)]
pub struct TextColumn {
    texts: StringViewBuilder,
    uncharged_bytes: usize,
    items: usize,
    lists: Vec<Option<usize>>,
}

impl TextColumn {
    #[inline]
    pub fn push(&mut self, text: Option<&str>) -> Result<()> {
        self.uncharged_bytes += VIEW_BYTES + text.map_or(0, str::len);
        if self.uncharged_bytes > STEP_BYTES {
            checkpoint::check()?;
            meter::charge(std::mem::take(&mut self.uncharged_bytes))?;
        }
        self.items += 1;
        self.texts.append_option(text);
        Ok(())
    }

    /// The texts since the last list make one. A NULL must have none.
    pub fn end_list(&mut self, is_valid: bool) {
        self.lists.push(is_valid.then_some(std::mem::take(&mut self.items)));
    }

    pub fn finish(mut self) -> ArrayRef {
        Arc::new(self.texts.finish())
    }

    pub fn finish_lists(mut self) -> Result<ArrayRef> {
        let mut nulls = NullBufferBuilder::new(self.lists.len());
        self.lists.iter().for_each(|length| nulls.append(length.is_some()));
        let offsets = OffsetBuffer::from_lengths(self.lists.iter().map(|length| length.unwrap_or(0)));
        let item = Arc::new(Field::new_list_field(DataType::Utf8View, true));
        Ok(Arc::new(ListArray::try_new(item, offsets, Arc::new(self.texts.finish()), nulls.finish())?))
    }
}

/// A column of what `write` makes of each row, in a buffer that starts empty. It returns `false` for NULL.
pub fn written(rows: usize, mut write: impl FnMut(usize, &mut String) -> Result<bool>) -> Result<ArrayRef> {
    let mut column = TextColumn::default();
    let mut text = String::new();
    for row in 0..rows {
        text.clear();
        let is_valid = write(row, &mut text)?;
        column.push(is_valid.then_some(&text))?;
    }
    Ok(column.finish())
}
