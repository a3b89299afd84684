//! `COLUMNS(…)`: an expression that holds it is bound once for each column that it selects.

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, WildcardAdditionalOptions};

use super::Binder;
use super::call::Call;
use super::coerce::Bound;
use super::error::{Result, invalid};
use super::lambda::WrittenLambda;
use super::select_list::parts_of;

/// Of the expression that is being bound.
#[derive(Default)]
pub(super) struct ColumnSet {
    /// Known once the expression has been bound for the first of them.
    columns: Option<Vec<(String, Bound)>>,
    position: usize,
    /// What selected them, which another `COLUMNS` in the expression must repeat.
    selector: Vec<FunctionArg>,
}

impl Binder<'_> {
    /// Gives what `bind` makes for each column, with that column's name. Without `COLUMNS` it runs once.
    pub(super) fn for_each_column<T>(
        &mut self,
        mut bind: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<(Option<String>, T)>> {
        let outer = self.frame().column_set.replace(ColumnSet::default());
        let mut results = Vec::new();
        loop {
            let result = bind(self)?;
            let set = self.frame().column_set.get_or_insert_default();
            let columns = set.columns.as_deref().unwrap_or_default();
            results.push((columns.get(set.position).map(|(name, _)| name.clone()), result));
            set.position += 1;
            if set.position >= columns.len() {
                self.frame().column_set = outer;
                return Ok(results);
            }
            self.count_operators(1)?;
        }
    }

    pub(super) fn current_column(&mut self, call: &Call) -> Result<Bound> {
        call.refuse_clauses_of_aggregates()?;
        let mut set = self
            .frame()
            .column_set
            .take()
            .ok_or_else(|| invalid("COLUMNS can only be in the select list, WHERE and UNPIVOT"))?;
        let columns = match set.columns {
            Some(_) if set.selector != call.arguments => {
                return Err(invalid("each COLUMNS in one expression must be the same"));
            }
            Some(known) => known,
            None => self.selected_columns(call.arguments)?,
        };
        let (_, value) = columns.get(set.position).cloned().ok_or_else(|| invalid("COLUMNS selects no column"))?;
        (set.columns, set.selector) = (Some(columns), call.arguments.to_vec());
        self.frame().column_set = Some(set);
        Ok(value)
    }

    fn selected_columns(&mut self, selector: &[FunctionArg]) -> Result<Vec<(String, Bound)>> {
        let wrong = || invalid("COLUMNS takes *, a regular expression, a list of names, or a lambda on the name");
        let [FunctionArg::Unnamed(selector)] = selector else { return Err(wrong()) };
        let plain = WildcardAdditionalOptions::default();
        let outputs = match selector {
            FunctionArgExpr::WildcardWithOptions(options) => self.star(&[], options)?,
            FunctionArgExpr::QualifiedWildcard(table) => self.star(&parts_of(table)?, &plain)?,
            FunctionArgExpr::Wildcard | FunctionArgExpr::Expr(_) => self.star(&[], &plain)?,
        };
        let all = outputs.into_iter().map(|output| (output.name, output.value));
        let FunctionArgExpr::Expr(selector) = selector else { return Ok(all.collect()) };
        if let ast::Expr::Array(names) = selector {
            let named = |name: &ast::Expr| {
                let name = self
                    .expr(name)?
                    .expr
                    .as_literal()
                    .and_then(|it| it.try_as_str()?.map(str::to_owned))
                    .ok_or_else(wrong)?;
                let value = self.name(&[ast::Ident::with_quote('"', &name)])?;
                Ok((value.generated_name(), value))
            };
            return names.elem.iter().map(named).collect();
        }
        let mut selected = Vec::new();
        for (name, value) in all {
            let text = Bound::literal(name.as_str());
            let test = match WrittenLambda::of(selector) {
                Some(lambda) => lambda.bind(self, &[text])?,
                None => {
                    let pattern = self.expr(selector)?;
                    self.call_macro("regexp_matches", vec![text, pattern]).map_err(|_| wrong())?
                }
            };
            match self.constant(&test)? {
                Some(ScalarValue::Boolean(verdict)) => {
                    selected.extend((verdict == Some(true)).then_some((name, value)))
                }
                _ => return Err(wrong()),
            }
        }
        Ok(selected)
    }
}
