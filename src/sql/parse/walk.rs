//! Walks a syntax tree to change it.
//!
//! The library's walk is generic over its visitor, so each visitor would compile another copy, with a case for every
//! kind of node. Here they share one.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, ObjectName, Query, Select, Statement, TableFactor, ValueWithSpan, VisitMut, VisitorMut,
};

use alula_core::error::{Error, Result};

pub fn walk(tree: &mut impl VisitMut, visitor: &mut dyn VisitorMut<Break = Error>) -> Result<()> {
    tree.visit(&mut AnyVisitor(visitor)).break_value().map_or(Ok(()), Err)
}

struct AnyVisitor<'a>(&'a mut dyn VisitorMut<Break = Error>);

macro_rules! forward {
    ($($node:ty: $($hook:ident),+;)+) => {$($(
        fn $hook(&mut self, node: &mut $node) -> ControlFlow<Error> {
            self.0.$hook(node)
        }
    )+)+};
}

impl VisitorMut for AnyVisitor<'_> {
    type Break = Error;

    forward! {
        Query: pre_visit_query, post_visit_query;
        Select: pre_visit_select, post_visit_select;
        ObjectName: pre_visit_relation, post_visit_relation;
        TableFactor: pre_visit_table_factor, post_visit_table_factor;
        Expr: pre_visit_expr, post_visit_expr;
        Statement: pre_visit_statement, post_visit_statement;
        ValueWithSpan: pre_visit_value, post_visit_value;
    }
}
