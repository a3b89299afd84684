//! Rebuilding lists, structs and maps from changed parts.

use arrow::array::{ArrayRef, make_array};

use crate::error::Result;

/// Applies `change` to the items of a list, the fields of a struct or the entries of a map. It must keep their types
/// and lengths.
pub fn map_children(values: &ArrayRef, change: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<ArrayRef> {
    let data = values.to_data();
    let children = data.child_data().iter().map(|child| Ok(change(&make_array(child.clone()))?.to_data()));
    let children = children.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}
