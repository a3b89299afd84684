//! Parses a JSON column once for all the extractions that an operator makes from it.
//!
//! ```sql
//! SELECT j ->> 'a', j -> 'b' ->> 'c' FROM t
//! -- becomes
//! SELECT found."0" ->> '$', found."1" ->> '$' FROM (SELECT $json_locate(j, 'a', '$.b.c') AS found FROM t)
//! ```
//!
//! It applies to literal paths without wildcards. `$json_locate` never fails, so it may run on rows that a `CASE` would
//! have kept from an extraction.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::{Expr, lit};

use crate::algebra::expr::{any_part, as_column, column, for_each_part, may_fail};
use crate::algebra::{ColumnTable, Item, Rel};
use alula_core::error::Result;
use alula_core::functions::guard::guard;
use alula_core::functions::primitives::{EXTRACTIONS, JSON_EXTRACT, JSON_LOCATE, JsonPath, VARIANT_TO_JSON};
use alula_core::tree::TreeWalk;

/// The document and the path.
fn as_extraction(expr: &Expr) -> Option<(&Expr, &str)> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let [document, path] = &call.args[..] else { return None };
    let is_extraction = EXTRACTIONS.iter().any(|kernel| kernel.is_named(call.name()));
    let path = path.as_literal().filter(|_| is_extraction)?.try_as_str()??;
    JsonPath::parse(path).is_ok_and(|path| !path.has_wildcard()).then_some((document, path))
}

fn with_arguments(mut extraction: Expr, document: Expr, path: &str) -> Expr {
    if let Expr::ScalarFunction(call) = &mut extraction {
        call.args = vec![document, lit(path)];
    }
    extraction
}

/// `j -> 'a' ->> 'b'` is `j ->> '$.a.b'`.
fn join_paths(expr: Expr) -> Expr {
    let joined = || {
        let (inner, rest) = as_extraction(&expr)?;
        let is_json = matches!(inner, Expr::ScalarFunction(call) if JSON_EXTRACT.is_named(call.name()));
        let (document, first) = as_extraction(inner).filter(|_| is_json)?;
        Some((document.clone(), JsonPath::parse(first).ok()?.followed_by(&JsonPath::parse(rest).ok()?)?))
    };
    match joined() {
        Some((document, path)) => with_arguments(expr, document, &path),
        None => expr,
    }
}

/// Whether it is a column's text, which any row can give.
fn is_stored(document: &Expr) -> bool {
    match document {
        Expr::Cast(cast) => as_column(&cast.expr).is_some(),
        Expr::ScalarFunction(call) if VARIANT_TO_JSON.is_named(call.name()) => as_column(&call.args[0]).is_some(),
        other => as_column(other).is_some(),
    }
}

pub(super) fn parse_once(node: &mut Rel, columns: &mut ColumnTable) -> Result<()> {
    let has_extraction = |expr: &Expr| any_part(expr, |part| as_extraction(part).is_some());
    if !node.exprs().into_iter().any(has_extraction) {
        return Ok(());
    }
    let mut documents: Vec<(Expr, Vec<String>)> = Vec::new();
    for expr in node.exprs_mut() {
        *expr = std::mem::take(expr).transform_up(|part| Ok(Transformed::yes(join_paths(part)))).data()?;
        for_each_part(expr, |part| {
            let Some((document, path)) = as_extraction(part).filter(|(document, _)| is_stored(document)) else {
                return;
            };
            match documents.iter_mut().find(|(known, _)| known == document) {
                Some((_, paths)) if paths.iter().any(|known| known == path) => {}
                Some((_, paths)) => paths.push(path.to_owned()),
                None => documents.push((document.clone(), vec![path.to_owned()])),
            }
        });
    }
    documents.retain(|(_, paths)| paths.len() > 1);
    if documents.is_empty() || node.inputs().len() != 1 {
        return Ok(());
    }
    // The other conditions stay next to the scan, which takes them over.
    if let Rel::Filter { input, conditions } = node {
        let others = conditions.extract_if(.., |it| !has_extraction(it) && !may_fail(it, columns)).collect();
        input.replace(|input| input.filter(others));
    }
    let mut items: Vec<Item> = Vec::new();
    for (document, paths) in &documents {
        let arguments: Vec<_> = [document.clone()].into_iter().chain(paths.iter().map(lit)).collect();
        items.push(columns.add_item("found", guard(JSON_LOCATE.call(arguments), &DFSchema::empty())?.data)?);
    }
    let located = |part: &Expr| {
        let (document, path) = as_extraction(part)?;
        let ((_, paths), item) = documents.iter().zip(&items).find(|((known, _), _)| known == document)?;
        Some(get_field(column(&item.id), paths.iter().position(|known| known == path)?.to_string()))
    };
    for expr in node.exprs_mut() {
        let rewrite = |part: Expr| match located(&part) {
            Some(value) => Ok(Transformed::yes(with_arguments(part, value, "$"))),
            None => Ok(Transformed::no(part)),
        };
        *expr = std::mem::take(expr).transform_up(rewrite).data()?;
    }
    node.inputs_mut().swap_remove(0).replace(|input| input.map(items));
    Ok(())
}
