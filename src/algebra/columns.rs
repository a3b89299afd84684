//! The ids of a statement's columns, and their types.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Column, DFSchema, ExprSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, lit};

use super::{Branch, Item, Rel, expr};
use alula_core::error::{Error, ErrorKind, Result};

/// A column's name if no other column of the statement has had it, and otherwise that name with a number: `a`, `a#2`.
/// So a plan reads as its statement does, and the first scan of a table needs no renaming.
pub type Id = String;

/// A longer name is cut, unless it is a table's own.
const MAX_STEM_BYTES: usize = 64;

/// Bounds the memory that views, and the copies that unnesting makes, can take.
const MAX_COLUMNS: usize = 2_000_000;

#[derive(Clone, Debug, Default)]
pub struct ColumnTable {
    /// A field is nullable if its column may be NULL anywhere in the plan.
    fields: HashMap<Id, FieldRef>,
    /// The last number that each name was given.
    numbers: HashMap<String, usize>,
}

impl ColumnTable {
    /// For a column of a table.
    pub fn add_field(&mut self, field: &FieldRef) -> Id {
        let id = self.unused_id(field.name());
        self.fields.insert(id.clone(), Arc::clone(field));
        id
    }

    /// The `name` may be another id.
    pub fn add(&mut self, name: &str, field: &FieldRef) -> Id {
        let is_numbered = |(_, number): &(&str, &str)| number.parse::<usize>().is_ok();
        let stem = name.rsplit_once('#').filter(is_numbered).map_or(name, |(stem, _)| stem);
        let id = self.unused_id(&stem[..stem.floor_char_boundary(MAX_STEM_BYTES)]);
        self.fields.insert(id.clone(), Arc::clone(field));
        id
    }

    pub fn add_typed(&mut self, name: &str, data_type: DataType, is_nullable: bool) -> Id {
        self.add(name, &Arc::new(Field::new("", data_type, is_nullable)))
    }

    /// Another column of the same name and type.
    pub fn add_like(&mut self, id: &str) -> Id {
        self.add(id, &Arc::clone(self.field(id)))
    }

    pub fn add_item(&mut self, name: &str, expr: Expr) -> Result<Item> {
        let (_, field) = expr.to_field(self)?;
        Ok(Item { id: self.add(name, &field), expr })
    }

    /// DataFusion's own rules name their columns with two underscores in front.
    fn unused_id(&mut self, name: &str) -> Id {
        if !self.fields.contains_key(name) && !name.starts_with("__") {
            return name.to_owned();
        }
        let number = self.numbers.entry(name.to_owned()).or_insert(1);
        loop {
            *number += 1;
            let id = format!("{name}#{number}");
            if !self.fields.contains_key(&id) {
                return id;
            }
        }
    }

    pub fn check_size(&self) -> Result<()> {
        if self.fields.len() <= MAX_COLUMNS {
            return Ok(());
        }
        Err(ErrorKind::Exhausted.because(format!(
            "the statement has too many columns, counting each use of a table, view or subquery; the limit is \
             {MAX_COLUMNS}"
        )))
    }

    /// The id must be from this table.
    pub fn field(&self, id: &str) -> &FieldRef {
        &self.fields[id]
    }

    pub fn type_of(&self, id: &str) -> &DataType {
        self.field(id).data_type()
    }

    pub fn null_like(&self, id: &str) -> Result<Expr> {
        Ok(lit(ScalarValue::try_from(self.type_of(id))?))
    }

    pub fn make_nullable(&mut self, id: &str) {
        if let Some(field) = self.fields.get_mut(id).filter(|field| !field.is_nullable()) {
            Arc::make_mut(field).set_nullable(true);
        }
    }

    pub fn set_type(&mut self, id: &str, data_type: DataType) {
        if let Some(field) = self.fields.get_mut(id) {
            Arc::make_mut(field).set_data_type(data_type);
        }
    }

    /// Takes a key out of every column's metadata.
    pub fn remove_metadata(&mut self, key: &str) {
        for field in self.fields.values_mut().filter(|field| field.metadata().contains_key(key)) {
            Arc::make_mut(field).metadata_mut().remove(key);
        }
    }

    /// For the side of an outer join that is padded with NULLs.
    pub fn pad(&mut self, rel: &Rel) {
        rel.outputs().into_iter().for_each(|id| self.make_nullable(id));
    }

    /// A copy of the tree with new ids for all that it defines, and each old id's new one.
    pub fn copy(&mut self, rel: &Rel) -> Result<(Rel, HashMap<Id, Id>)> {
        let mut new_ids = HashMap::new();
        rel.for_each_node(&mut |node| {
            node.for_each_definition(&mut |id| _ = new_ids.insert(id.clone(), self.add_like(id)));
        });
        self.check_size()?;
        let mut copy = rel.clone();
        copy.rename(&new_ids);
        Ok((copy, new_ids))
    }

    pub fn copy_branch(&mut self, branch: &Branch) -> Result<Branch> {
        let (rel, new_ids) = self.copy(&branch.rel)?;
        Ok(Branch { rel, columns: branch.columns.iter().map(|id| new_ids[id].clone()).collect() })
    }

    /// Of just the columns that the expression uses.
    pub fn schema_for(&self, expr: &Expr) -> Result<DFSchema> {
        let named = |id: &str| (None, Arc::new(self.field(id).as_ref().clone().with_name(id)));
        Ok(DFSchema::new_with_metadata(expr::columns_of([expr]).into_iter().map(named).collect(), HashMap::new())?)
    }
}

impl ExprSchema for ColumnTable {
    fn field_from_column(&self, column: &Column) -> datafusion::error::Result<&FieldRef> {
        let missing = || Error::internal(format!("the plan has no column '{}'", column.name)).into();
        self.fields.get(&column.name).ok_or_else(missing)
    }
}
