//! Lists the macros: for `SHOW FUNCTIONS`, and with the built-in functions for `docs/functions.md`.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, DocSection, Documentation, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::{all_macros, macros_named};

/// A function for each macro's name, which only has its documentation.
pub fn stand_ins() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let names: BTreeSet<_> = all_macros().iter().flat_map(|definition| &definition.names).collect();
    names.into_iter().map(|name| {
        let definitions = macros_named(name);
        let descriptions: Vec<_> = definitions.iter().map(|it| it.description).filter(|it| !it.is_empty()).collect();
        let section = DocSection { include: true, label: definitions[0].section, description: None };
        let documentation = Documentation::builder(section, descriptions.join(" "), definitions[0].usage(name)).build();
        Arc::new(StandIn { name, signature: Signature::variadic_any(Volatility::Immutable), documentation }.into())
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct StandIn {
    name: &'static str,
    signature: Signature,
    documentation: Documentation,
}

impl ScalarUDFImpl for StandIn {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.documentation)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Null)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("a macro was not expanded")
    }
}

/// The text of `docs/functions.md`.
#[cfg(test)]
pub fn reference_page() -> String {
    use std::collections::BTreeMap;

    let mut page =
        "# Functions\n\nThis page is generated from the registry. `SHOW FUNCTIONS LIKE 'json%'` lists the same. \
        [Differences](differences.md) says\nwhere a result is not DuckDB's or PostgreSQL's.\n"
            .to_owned();
    for section in all_macros().chunk_by(|a, b| a.section == b.section) {
        page += &format!("\n## {}\n\n| Function | Also | Gives |\n|---|---|---|\n", section[0].section);
        for group in section.chunk_by(|_, next| next.description.is_empty()) {
            let first = group[0].names[0];
            let usages: BTreeSet<_> = group.iter().map(|it| format!("`{}`", it.usage(it.names[0]))).collect();
            let others: BTreeSet<_> =
                group.iter().flat_map(|it| &it.names[1..]).filter(|name| **name != first).collect();
            let others: Vec<_> = others.into_iter().map(|name| format!("`{name}`")).collect();
            let usages = Vec::from_iter(usages).join(", ");
            page += &format!("| {usages} | {} | {} |\n", others.join(", "), group[0].description);
        }
    }
    page += "\n## From DataFusion\n\n[DataFusion's manual](https://datafusion.apache.org/user-guide/sql/) describes these.\n\n\
        | Kind | Functions |\n|---|---|\n";
    let registry = crate::sql::function_registry();
    let scalars = registry.scalar_functions().iter().map(|(name, it)| (name, it.documentation()));
    let aggregates = registry.aggregate_functions().iter().map(|(name, it)| (name, it.documentation()));
    let windows = registry.window_functions().iter().map(|(name, it)| (name, it.documentation()));
    let of_aggregates =
        aggregates.map(|(name, _)| (name, "Aggregate")).chain(windows.map(|(name, _)| (name, "Window")));
    let of_scalars = scalars.map(|(name, it)| (name, it.map_or("Other", |it| it.doc_section.label)));
    let mut kinds = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, kind) in of_scalars.chain(of_aggregates).filter(|(name, _)| !name.starts_with('$')) {
        kinds.entry(kind.trim_end_matches(" Functions")).or_default().insert(format!("`{name}`"));
    }
    kinds.into_iter().for_each(|(kind, names)| page += &format!("| {kind} | {} |\n", Vec::from_iter(names).join(", ")));
    page
}
