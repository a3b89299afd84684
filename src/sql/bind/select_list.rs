//! The select list: its items, what `*` stands for, and the names of the result's columns.

use std::collections::{HashMap, HashSet};

use arrow::array::{Scalar, StringArray};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::TableReference;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{
    self, ExceptSelectItem, ExcludeSelectItem, FunctionArg, FunctionArgExpr, Ident, IdentWithAlias, IlikeSelectItem,
    ObjectName, RenameSelectItem, ReplaceSelectElement, ReplaceSelectItem, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};

use super::Binder;
use super::coerce::Bound;
use super::error::{Locate, Missing, Result, did_you_mean, invalid, quote, refuse_any, unsupported};
use super::expr::without_brackets;
use super::names::Spelling;
use super::scope::{Bare, Scope, ScopeColumn};
use crate::algebra::expr::{as_column, column};
use crate::sql::normalized;
use alula_core::text::type_name;

/// A column of a query's result.
pub(super) struct Output {
    pub value: Bound,
    pub name: String,
    /// Its table, if it is a column that keeps its name.
    pub table: Option<TableReference>,
    /// The name before any number was added to it, by which `ORDER BY` finds it too.
    pub given_name: String,
    /// The item as it was written, unless it comes from `*`.
    pub syntax: Option<ast::Expr>,
    pub has_alias: bool,
}

impl Output {
    fn new(value: Bound, alias: Option<String>, syntax: Option<&ast::Expr>) -> Self {
        let own = match (&value.written, syntax.map(without_brackets)) {
            (Expr::Column(column), None | Some(ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_))) => {
                Some(column)
            }
            _ => None,
        };
        let name = alias.clone().unwrap_or_else(|| value.generated_name());
        let table = own.filter(|column| column.name == name).and_then(|column| column.relation.clone());
        Self { value, given_name: name.clone(), name, table, syntax: syntax.cloned(), has_alias: alias.is_some() }
    }

    pub fn full_name(&self) -> String {
        self.table.as_ref().map_or_else(|| self.name.clone(), |table| format!("{table}.{}", self.name))
    }
}

impl Binder<'_> {
    /// `None` stands for `*`.
    pub(super) fn select_list(&mut self, items: Option<&[SelectItem]>) -> Result<Vec<Output>> {
        let Some(items) = items else { return self.star(&[], &WildcardAdditionalOptions::default()) };
        let mut outputs = Vec::new();
        for item in items {
            match item {
                SelectItem::UnnamedExpr(expr) => outputs.extend(self.items(expr, None)?),
                SelectItem::ExprWithAlias { expr, alias } => outputs.extend(self.items(expr, Some(alias))?),
                SelectItem::Wildcard(options) if self.frame().scope.len() == 0 => {
                    return Err(invalid("* needs a table; add FROM").at(options.wildcard_token.0.span));
                }
                SelectItem::Wildcard(options) => outputs.extend(self.star(&[], options).locate(item)?),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    outputs.extend(self.star(&parts_of(table)?, options).locate(item)?);
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(value), options) => {
                    let value = self.expr(value)?;
                    let columns = self.columns_of_struct(value).locate(item)?;
                    outputs.extend(self.chosen(columns, options).locate(item)?);
                }
                SelectItem::ExprWithAliases { expr: _, aliases: _ } => {
                    return Err(unsupported("a list of aliases for one item", "give each column its own")).locate(item);
                }
            }
        }
        self.make_names_unique(&mut outputs);
        Ok(outputs)
    }

    /// With `COLUMNS`, each result is named by its column, which `\0` stands for in an alias.
    fn items(&mut self, expr: &ast::Expr, alias: Option<&Ident>) -> Result<Vec<Output>> {
        let mut all = Vec::new();
        for (column, outputs) in self.for_each_column(|binder| binder.item(expr, alias))? {
            let name = column.map(|column| alias.map_or(column.clone(), |alias| alias.value.replace("\\0", &column)));
            all.extend(outputs.into_iter().map(|output| match name.clone() {
                Some(name) => Output::new(output.value, Some(name), None),
                None => output,
            }));
        }
        Ok(all)
    }

    /// One column, or for `unnest(struct)` one for each field.
    fn item(&mut self, expr: &ast::Expr, alias: Option<&Ident>) -> Result<Vec<Output>> {
        let outer_copies = std::mem::take(&mut self.copies_of_aliases);
        let mut value = match unnested(expr) {
            None => self.expr(expr)?,
            Some((argument, is_outer)) => {
                let argument = self.expr(argument)?;
                if matches!(argument.data_type(), DataType::Struct(_)) {
                    let fields = self.fields_of(argument)?.into_iter();
                    return Ok(fields.map(|(name, value)| Output::new(value, Some(name), None)).collect());
                }
                self.unnest_call(argument, is_outer).locate(expr)?
            }
        };
        // An alias that uses another twice doubles it, so at some size it is computed as a column.
        let is_made_of_large_aliases = value.add_copies(std::mem::replace(&mut self.copies_of_aliases, outer_copies));
        let alias = alias.map(normalized);
        let value = match &alias {
            Some(alias) if is_made_of_large_aliases => self.as_column(&value).written_as(column(alias)),
            _ => self.evaluate_once(value),
        };
        if let Some(alias) = &alias {
            self.frame().aliases.entry(alias.clone()).or_insert_with(|| value.clone());
        }
        Ok(vec![Output::new(value, alias, Some(expr))])
    }

    /// Each with the name of its column.
    pub(super) fn fields_of(&mut self, value: Bound) -> Result<Vec<(String, Bound)>> {
        let DataType::Struct(fields) = value.data_type().clone() else { return Ok(Vec::new()) };
        let prefix = value.written.schema_name().to_string();
        let column = |name: &String| {
            let field = self.call_named("get_field", vec![value.clone(), Bound::literal(name.as_str())])?;
            Ok((format!("{prefix}.{name}"), field))
        };
        fields.iter().map(|field| field.name()).map(column).collect()
    }

    /// For `address.*`.
    fn columns_of_struct(&mut self, value: Bound) -> Result<Vec<ScopeColumn>> {
        let DataType::Struct(fields) = value.data_type().clone() else {
            return Err(invalid(format!(".* takes a table or a struct, not {}", type_name(value.data_type()))));
        };
        let values = self.fields_of(value)?.into_iter().zip(&fields);
        let column = |((_, value), field): ((String, Bound), &FieldRef)| {
            Some(ScopeColumn::new(None, field.name(), as_column(&self.as_column(&value).expr)?.clone()))
        };
        Ok(values.filter_map(column).collect())
    }

    pub(super) fn star(&mut self, table: &[Ident], options: &WildcardAdditionalOptions) -> Result<Vec<Output>> {
        let columns = self.columns_of_star(table)?;
        self.chosen(columns, options)
    }

    /// Applies the options of `*`.
    fn chosen(&mut self, mut columns: Vec<ScopeColumn>, options: &WildcardAdditionalOptions) -> Result<Vec<Output>> {
        let WildcardAdditionalOptions {
            wildcard_token: _,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        refuse_any([(opt_alias.is_some(), "an alias for *", "write * RENAME (old AS new)")])?;
        if let Some(IlikeSelectItem { pattern }) = opt_ilike {
            let names = StringArray::from_iter_values(columns.iter().map(|column| &column.name));
            let pattern = Scalar::new(StringArray::from(vec![pattern.as_str()]));
            let matches = arrow::compute::ilike(&names, &pattern).map_err(alula_core::error::Error::from)?;
            let mut matches = matches.values().iter();
            columns.retain(|_| matches.next() == Some(true));
        }
        let mut excluded: Vec<Vec<Ident>> = match opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => vec![parts_of(name)?],
            Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(parts_of).collect::<Result<_>>()?,
            None => Vec::new(),
        };
        if let Some(ExceptSelectItem { first_element, additional_elements }) = opt_except {
            excluded.extend([first_element].into_iter().chain(additional_elements).map(|name| vec![name.clone()]));
        }
        let columns: Scope = columns.into_iter().collect();
        let mut dropped = HashSet::new();
        for name in &excluded {
            dropped.extend(positions_of(&columns, name)?);
        }
        let (mut replaced, mut renamed) = (HashMap::new(), HashMap::new());
        for item in opt_replace.iter().flat_map(|ReplaceSelectItem { items }| items) {
            let ReplaceSelectElement { expr, column_name, as_keyword: _ } = &**item;
            let value = self.expr(expr)?;
            let positions = positions_of(&columns, std::slice::from_ref(column_name))?;
            replaced.extend(positions.into_iter().map(|position| (position, value.clone())));
        }
        let renamings = match opt_rename {
            Some(RenameSelectItem::Single(renaming)) => std::slice::from_ref(renaming),
            Some(RenameSelectItem::Multiple(renamings)) => renamings,
            None => &[],
        };
        for IdentWithAlias { ident, alias } in renamings {
            let positions = positions_of(&columns, std::slice::from_ref(ident))?;
            renamed.extend(positions.into_iter().map(|position| (position, normalized(alias))));
        }
        let kept = columns.iter().enumerate().filter(|(position, _)| !dropped.contains(position));
        let output =
            |(position, column): (usize, &ScopeColumn)| match (replaced.remove(&position), renamed.remove(&position)) {
                (Some(value), name) => Output::new(value, name.or(Some(column.name.clone())), None),
                (None, name) => Output::new(self.bound_column(&column.id, column.written()), name, None),
            };
        Ok(kept.map(output).collect())
    }

    /// With a table's name, they may be those of an outer query.
    pub(super) fn columns_of_star(&mut self, table: &[Ident]) -> Result<Vec<ScopeColumn>> {
        let Some(last) = table.last() else {
            return Ok(self.frame().scope.starred().collect());
        };
        for spelling in Spelling::ALL {
            for frame in self.frames.iter_mut().rev().filter(|frame| !frame.is_hidden) {
                let is_meant = |column: &&ScopeColumn| {
                    column.bare != Bare::Unstarred
                        && column.table.as_ref().is_some_and(|it| spelling.matches_table(table, it))
                };
                let columns: Vec<_> = frame.scope.iter().filter(is_meant).cloned().collect();
                if !columns.is_empty() {
                    frame.was_used = true;
                    return Ok(columns);
                }
            }
        }
        if let Ok(value) = self.name(table) {
            return self.columns_of_struct(value);
        }
        let mut tables: Vec<_> = self.frame().scope.iter().filter_map(|it| Some(it.table.as_ref()?.table())).collect();
        tables.dedup();
        Err(invalid(format!("there is no table '{}' in FROM{}", last.value, did_you_mean(&last.value, &tables))))
    }
}

/// The argument of a plain call of `unnest`, and whether that is `unnest_outer`.
pub(super) fn unnested(expr: &ast::Expr) -> Option<(&ast::Expr, bool)> {
    let ast::Expr::Function(call) = expr else { return None };
    let ast::FunctionArguments::List(list) = &call.args else { return None };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = &list.args[..] else { return None };
    let has_clauses = call.over.is_some() || call.filter.is_some() || list.duplicate_treatment.is_some();
    match call.name.to_string().to_lowercase().as_str() {
        _ if has_clauses || !list.clauses.is_empty() => None,
        "unnest" => Some((argument, false)),
        "unnest_outer" => Some((argument, true)),
        _ => None,
    }
}

pub(super) fn parts_of(name: &ObjectName) -> Result<Vec<Ident>> {
    let parts: Option<_> = name.0.iter().map(|part| part.as_ident().cloned()).collect();
    parts.ok_or_else(|| invalid(format!("{} is not a name", quote(name))))
}

/// Of the columns that an option of `*` names.
fn positions_of(columns: &Scope, parts: &[Ident]) -> Result<Vec<usize>> {
    let (table, name) = (&parts[..parts.len() - 1], &parts[parts.len() - 1]);
    for spelling in Spelling::ALL {
        let is_meant = |position: &usize| {
            let column = columns.column(*position);
            let is_of_table =
                table.is_empty() || column.table.as_ref().is_some_and(|it| spelling.matches_table(table, it));
            is_of_table && spelling.matches(name, &column.name)
        };
        let positions: Vec<_> = columns.candidates(&name.value).iter().copied().filter(is_meant).collect();
        if !positions.is_empty() {
            return Ok(positions);
        }
    }
    let hint = did_you_mean(&name.value, &columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>());
    Err(invalid(format!("* has no column '{}'{hint}", name.value)).at(name.span).lacking(Missing::Column))
}
