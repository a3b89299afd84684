//! The items of `FROM`: tables, views, subqueries, table functions and `UNNEST`, with their aliases and samples.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::{TableFunctionArgs, TableProvider};
use datafusion::common::{ScalarValue, TableReference};
use datafusion::functions::math::expr_fn::random;
use datafusion::logical_expr::{cast, lit};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, ObjectName, TableAlias, TableAliasColumnDef, TableFactor, TableSample, TableSampleKind,
    TableSampleQuantity, TableSampleUnit,
};

use super::call::{elements_of, plain_values};
use super::coerce::Bound;
use super::error::{LEAVE_OUT, Locate, Missing, Result, did_you_mean, invalid, quote, refuse_any, unsupported};
use super::scope::{Clause, Frame, Scope, ScopeColumn};
use super::{Binder, Source, TableBinding};
use crate::algebra::expr::{any_part, column, row_number};
use crate::algebra::nesting::is_parameter;
use crate::algebra::{Item, Rel, Scan};
use crate::sql::dialect::{DESCRIBED, OWN_QUOTE, SUMMARIZED};
use crate::sql::macros::macros_named;
use crate::sql::parse::{READERS, TABLE_HISTORY};
use crate::sql::{normalized, table_reference};
use alula_core::error::ErrorKind;

const ORDINALITY: &str = "ordinality";

impl Binder<'_> {
    /// The frames from `first_left` on have the tables to its left.
    pub(super) fn table_factor(&mut self, factor: &TableFactor, first_left: usize, is_applied: bool) -> Result<Source> {
        self.count_operators(1)?;
        let is_lateral = match factor {
            TableFactor::Derived { lateral, .. } => *lateral || is_applied,
            TableFactor::NestedJoin { .. } | TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => false,
            _ => true,
        };
        self.frames[first_left..].iter_mut().for_each(|frame| frame.is_hidden = !is_lateral);
        let source = self.factor_by_kind(factor, first_left).locate(factor);
        self.frames[first_left..].iter_mut().for_each(|frame| frame.is_hidden = true);
        source
    }

    fn factor_by_kind(&mut self, factor: &TableFactor, first_left: usize) -> Result<Source> {
        use TableFactor::*;
        let (source, alias, sample) = match factor {
            Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                refuse_any([
                    (!with_hints.is_empty() || !index_hints.is_empty(), "a hint on a table", LEAVE_OUT),
                    (version.is_some(), "a table's version or time", LEAVE_OUT),
                    (*with_ordinality && args.is_none(), "WITH ORDINALITY on a table", "use row_number()"),
                    (!partitions.is_empty(), "PARTITION (…)", "filter on the partition columns"),
                    (json_path.is_some(), "a JSON path on a table", LEAVE_OUT),
                ])?;
                let source = match args {
                    None => self.named_table(name)?,
                    Some(ast::TableFunctionArgs { args, settings }) => {
                        refuse_any([(settings.is_some(), "SETTINGS", "use SET")])?;
                        self.table_function(name, args, format!("{name}()"), *with_ordinality)?
                    }
                };
                (source, alias, sample)
            }
            Derived { lateral: _, subquery, alias, sample } => {
                let Source { rel, scope } = self.subquery_in_from(subquery, alias.as_ref())?;
                let columns = scope.into_iter().map(|column| ScopeColumn { is_table_inner: true, ..column });
                (Source { rel, scope: columns.collect() }, alias, sample)
            }
            Function { lateral: _, name, args, with_ordinality, alias } => (
                self.table_function(name, args, table_reference(name)?.table().to_owned(), *with_ordinality)?,
                alias,
                &None,
            ),
            UNNEST { alias, array_exprs, with_offset, with_offset_alias, with_ordinality } => {
                refuse_any([(*with_offset || with_offset_alias.is_some(), "WITH OFFSET", "write WITH ORDINALITY")])?;
                let unnest =
                    |binder: &mut Self| binder.exprs(array_exprs).and_then(|it| binder.unnest(it, *with_ordinality));
                (self.without_rows(unnest)?, alias, &None)
            }
            NestedJoin { table_with_joins, alias } => (self.joined_tables(table_with_joins, first_left)?, alias, &None),
            TableFunction { .. } => return Err(unsupported("TABLE(…)", "call the function by itself")),
            Pivot { table, aggregate_functions, value_column, value_source, default_on_null, alias } => {
                let source = self.table_factor(table, first_left, false)?;
                (
                    self.pivot(source, aggregate_functions, value_column, value_source, default_on_null.as_ref())?,
                    alias,
                    &None,
                )
            }
            Unpivot { table, value, name, columns, null_inclusion, alias } => {
                let source = self.table_factor(table, first_left, false)?;
                (self.unpivot(source, (name, value), columns, null_inclusion.as_ref())?, alias, &None)
            }
            MatchRecognize { .. } => return Err(unsupported("MATCH_RECOGNIZE", "use window functions")),
            JsonTable { .. } | OpenJsonTable { .. } | XmlTable { .. } | SemanticView { .. } => {
                return Err(unsupported(quote(factor), "FROM takes tables, subqueries, UNNEST and table functions"));
            }
        };
        let mut source = match sample {
            Some(TableSampleKind::BeforeTableAlias(it) | TableSampleKind::AfterTableAlias(it)) => {
                self.sample(source, it)?
            }
            None => source,
        };
        if let Some(alias) = alias {
            let table = TableReference::bare(normalized(&alias.name));
            // Twice, since the first leaves out what `USING` has hidden, and the second numbers what now clashes.
            source.scope = source.scope.into_table(&table);
            if !alias.columns.is_empty() || alias.at.is_some() {
                self.rename_columns(&mut source.scope, alias)?;
                source.scope = source.scope.into_table(&table);
            }
            if matches!(factor, Table { args: Some(_), .. } | Function { .. } | UNNEST { .. })
                && source.scope.len() == 1
            {
                source.scope = source.scope.into_iter().map(|it| ScopeColumn { goes_by_table: true, ..it }).collect();
            }
        }
        Ok(source)
    }

    /// The dialect spells `(DESCRIBE q)` as `(FROM (q) $described)`, and `SUMMARIZE q` likewise.
    fn subquery_in_from(&mut self, query: &ast::Query, alias: Option<&TableAlias>) -> Result<Source> {
        let is_marked =
            |alias: &TableAlias, mark| alias.name.quote_style == Some(OWN_QUOTE) && alias.name.value == mark;
        if let ast::SetExpr::Select(select) = &*query.body
            && let [only] = &select.from[..]
            && let TableFactor::Derived { subquery, alias: Some(mark), .. } = &only.relation
            && is_marked(mark, DESCRIBED)
        {
            // Going through that `FROM` would lose the columns that `*` leaves out.
            return self.subquery_in_from(subquery, Some(mark));
        }
        let source = self.query(query)?;
        match alias {
            Some(alias) if is_marked(alias, DESCRIBED) => self.describe(&source),
            Some(alias) if is_marked(alias, SUMMARIZED) => self.summarize(source),
            _ => Ok(source),
        }
    }

    pub(super) fn rename_columns(&self, scope: &mut Scope, alias: &TableAlias) -> Result<()> {
        let TableAlias { explicit: _, name, columns, at } = alias;
        let has_types = columns.iter().any(|TableAliasColumnDef { name: _, data_type }| data_type.is_some());
        refuse_any([(at.is_some(), "AT behind an alias", LEAVE_OUT), (has_types, "a type in an alias", "use CAST")])?;
        if columns.len() > scope.len() {
            let message = format!("'{}' names {} columns, but has {}", name.value, columns.len(), scope.len());
            return Err(invalid(message).at(name.span));
        }
        scope.rename(columns.iter().map(|column| normalized(&column.name)));
        Ok(())
    }

    fn named_table(&mut self, name: &ObjectName) -> Result<Source> {
        let name = table_reference(name)?;
        let ctes = || self.ctes.iter().rev().filter(|_| name.schema().is_none());
        let cte = ctes().find(|(own, _)| own == name.table());
        let in_any_case = || ctes().find(|(own, _)| own.to_lowercase() == name.table().to_lowercase());
        let definition = match (cte, self.tables.get(&name)) {
            (Some((_, definition)), _) => definition.clone(),
            (None, Some(TableBinding::View(view))) => view.0.clone(),
            (None, Some(TableBinding::Table(table))) => return self.scan(name.clone(), Arc::clone(table)),
            (None, None) if let Some((_, definition)) = in_any_case() => definition.clone(),
            (None, None) => {
                let error = super::BindError::from(ErrorKind::NotFound.because(format!("there is no table '{name}'")));
                return Err(error.lacking(Missing::Table { name: name.to_string(), is_in_view: false }));
            }
        };
        let Source { rel, scope } = self.refer_to(&definition)?;
        Ok(Source { rel, scope: scope.into_table(&name) })
    }

    /// An instant is taken apart and shown in the zone of its type, so a session that has set one gets it on every
    /// column.
    fn scan(&mut self, name: TableReference, table: Arc<dyn TableProvider>) -> Result<Source> {
        let (mut ids, mut casts, mut scope) = (Vec::new(), Vec::new(), Scope::default());
        for field in table.schema().fields() {
            let mut id = self.columns.add_field(field);
            ids.push(id.clone());
            if let (DataType::Timestamp(unit, Some(own)), Some(zone)) = (field.data_type(), &self.session.time_zone)
                && own != zone
            {
                let moved = cast(column(&id), DataType::Timestamp(*unit, Some(Arc::clone(zone))));
                let moved = self.columns.add_item(field.name(), moved)?;
                id = moved.id.clone();
                casts.push(moved);
            }
            scope.extend([ScopeColumn::new(Some(name.clone()), field.name(), id)]);
        }
        Ok(Source { rel: Rel::Scan(Scan { name, table, columns: ids }).map(casts), scope })
    }

    /// For expressions that see only outer queries and the tables to the left.
    pub(super) fn without_rows<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.within(Frame::new(Scope::default(), Clause::From), bind).map(|(bound, _)| bound)
    }

    fn table_function(
        &mut self,
        name: &ObjectName,
        arguments: &[FunctionArg],
        table: String,
        is_numbered: bool,
    ) -> Result<Source> {
        let (name, functions) = (name.to_string().to_lowercase(), self.session.registry.table_functions());
        let arguments = plain_values(&name, arguments)?;
        if name == "unnest" {
            return self
                .without_rows(|binder| binder.exprs(arguments).and_then(|lists| binder.unnest(lists, is_numbered)));
        }
        // A macro that gives rows, such as `json_array_elements`, unnests a list.
        if let Some(definition) =
            macros_named(&name).iter().find(|it| it.takes_count(arguments.len()) && it.gives_rows())
        {
            let Source { rel, mut scope } = self.without_rows(|binder| {
                let arguments = binder.exprs(arguments)?;
                let list = binder.unnested_list(definition, &name, arguments)?;
                binder.unnest(vec![list], is_numbered)
            })?;
            scope.rename(["value".to_owned()]);
            return Ok(Source { rel, scope });
        }
        let Some(function) = functions.get(&name) else {
            let names: Vec<_> = functions
                .keys()
                .map(String::as_str)
                .chain(READERS.map(|(name, _)| name))
                .chain([TABLE_HISTORY, "unnest"])
                .collect();
            return Err(invalid(format!("there is no table function '{name}'{}", did_you_mean(&name, &names))));
        };
        let table = TableReference::bare(table);
        self.without_rows(|binder| {
            let mut arguments = binder.exprs(arguments)?;
            for argument in arguments.iter_mut().filter(|it| any_part(&it.expr, is_parameter)) {
                // The statement is only prepared, and any number gives the same columns.
                binder.note_parameter_type(&argument.expr, &DataType::Int64);
                *argument = Bound::literal(1_i64);
            }
            let values = arguments.iter().map(|argument| binder.constant(argument)).collect::<Result<Vec<_>>>()?;
            if let Some(values) = values.into_iter().map(|value| value.map(lit)).collect::<Option<Vec<_>>>() {
                let rows =
                    function.create_table_provider_with_args(TableFunctionArgs::new(&values, binder.session.state))?;
                let Source { mut rel, mut scope } = binder.scan(table.clone(), rows)?;
                if is_numbered {
                    let number = binder.columns.add_item("number", row_number(Vec::new(), Vec::new()))?;
                    let ordinality = binder.columns.add_item(ORDINALITY, cast(column(&number.id), DataType::Int64))?;
                    scope.extend([ScopeColumn::new(Some(table), ORDINALITY, ordinality.id.clone())]);
                    rel = rel.window(vec![number]).map(vec![ordinality]);
                }
                return Ok(Source { rel, scope });
            }
            // A series that differs from row to row is a list, of the function of the same name.
            let list = binder.call_named(&name, arguments)?;
            let Source { rel, mut scope } = binder.unnest(vec![list], is_numbered)?;
            scope.rename(["value".to_owned()]);
            Ok(Source { rel, scope: scope.into_table(&table) })
        })
    }

    pub(super) fn unnest(&mut self, values: Vec<Bound>, is_numbered: bool) -> Result<Source> {
        self.unnest_over(Rel::default(), values, is_numbered)
    }

    /// The scope has only the new columns. A map gives its keys and its values.
    pub(super) fn unnest_over(&mut self, mut rel: Rel, given: Vec<Bound>, is_numbered: bool) -> Result<Source> {
        let mut values = Vec::new();
        for value in given {
            let value = if is_numbered { self.evaluate_once(value) } else { value };
            if matches!(value.data_type(), DataType::Map(..)) {
                values.extend([
                    self.call_named("map_keys", vec![value.clone()])?,
                    self.call_named("map_values", vec![value])?,
                ]);
            } else {
                values.push(value);
            }
        }
        if is_numbered {
            let lengths =
                values.iter().map(|list| self.call_macro("len", vec![list.clone()])).collect::<Result<_>>()?;
            let longest = self.call_named("greatest", lengths)?;
            values.push(self.call_named("generate_series", vec![Bound::literal(1_i64), longest])?);
        }
        self.unnest_and_attach(&mut rel, &values.iter().map(|value| &value.expr).collect::<Vec<_>>());
        let (mut lists, mut fields, mut scope) = (Vec::new(), Vec::new(), Scope::default());
        for value in values {
            let (items, columns) = match value.data_type() {
                DataType::Struct(_) => (&mut fields, self.fields_of(value)?),
                _ => (&mut lists, elements_of(value, false).map(|it| vec![(it.generated_name(), it)])?),
            };
            for (name, value) in columns {
                let id = self.columns.add("unnest", &value.field);
                items.push(Item { id: id.clone(), expr: value.expr });
                scope.extend([ScopeColumn::new(None, name, id)]);
            }
        }
        if is_numbered {
            scope.rename(scope.names().into_iter().take(scope.len() - 1).chain([ORDINALITY.to_owned()]));
        }
        if !lists.is_empty() {
            rel = Rel::Unnest { input: Box::new(rel), lists, is_outer: false };
        }
        Ok(Source { rel: rel.map(fields), scope })
    }

    /// Every method draws each row by itself.
    pub(super) fn sample(&mut self, source: Source, sample: &TableSample) -> Result<Source> {
        const WRITE: &str = "write TABLESAMPLE (10 PERCENT) or TABLESAMPLE (100 ROWS)";
        let TableSample { modifier: _, name: _, quantity, seed, bucket, offset } = sample;
        refuse_any([
            (seed.is_some(), "a sample with REPEATABLE or SEED", "filter on a hash of a key"),
            (bucket.is_some() || offset.is_some(), "a sample by BUCKET or OFFSET", WRITE),
        ])?;
        let Some(TableSampleQuantity { parenthesized: _, value, unit }) = quantity else { return Err(invalid(WRITE)) };
        self.sample_of_size(source, value, *unit == Some(TableSampleUnit::Rows))
    }

    /// The size is in rows, or else in percent.
    pub(super) fn sample_of_size(
        &mut self,
        Source { rel, scope }: Source,
        value: &ast::Expr,
        counts_rows: bool,
    ) -> Result<Source> {
        let size = self.without_rows(|binder| {
            let size = binder.expr(value)?;
            let size = binder.cast_to(size, &DataType::Float64)?;
            let is_unbound = any_part(&size.expr, is_parameter);
            Ok(binder.constant(&size)?.or(is_unbound.then_some(0.0.into())))
        })?;
        let Some(ScalarValue::Float64(Some(size @ 0.0..))) = size else {
            return Err(invalid("a sample's size must be a constant, and not negative")).locate(value);
        };
        let rel = match size {
            _ if counts_rows => {
                let draw = self.columns.add_item("draw", random())?;
                let by_draw = vec![column(&draw.id).sort(true, false)];
                rel.map(vec![draw]).sort(by_draw).limit(0, Some(size as usize))
            }
            _ if size > 100.0 => return Err(invalid("a sample has at most 100 PERCENT")).locate(value),
            _ => rel.filter(vec![random().lt(lit(size / 100.0))]),
        };
        Ok(Source { rel, scope })
    }
}
