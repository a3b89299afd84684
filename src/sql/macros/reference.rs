//! Lists the macros: for `SHOW FUNCTIONS`, and with the built-in functions for the page and `docs/functions.md`.

use std::collections::{BTreeMap, BTreeSet};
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

#[derive(serde::Serialize)]
pub struct FunctionSummary {
    name: String,
    usage: String,
    description: String,
}

/// Every function that a statement can call, by name.
pub fn function_summaries() -> Vec<FunctionSummary> {
    let (registry, macros) = (crate::sql::function_registry(), Vec::from_iter(stand_ins()));
    let scalars = registry.scalar_functions().iter().map(|(name, it)| (name.as_str(), it.documentation()));
    let aggregates = registry.aggregate_functions().iter().map(|(name, it)| (name.as_str(), it.documentation()));
    let windows = registry.window_functions().iter().map(|(name, it)| (name.as_str(), it.documentation()));
    let tables = registry.table_functions().keys().map(|name| (name.as_str(), None));
    let macros = macros.iter().map(|it| (it.name(), it.documentation()));
    // A macro comes last, and so stands for a built-in function of its name.
    let all: BTreeMap<_, _> = tables.chain(scalars).chain(aggregates).chain(windows).chain(macros).collect();
    let summary = |(name, documentation): (&str, Option<&Documentation>)| FunctionSummary {
        name: name.to_owned(),
        usage: documentation.map(|it| it.syntax_example.clone()).unwrap_or_default(),
        description: documentation.and_then(|it| it.description.lines().next()).unwrap_or_default().to_owned(),
    };
    all.into_iter().filter(|(name, _)| !name.starts_with('$')).map(summary).collect()
}

/// The text of `docs/functions.md`.
#[cfg(test)]
pub fn reference_page() -> String {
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
