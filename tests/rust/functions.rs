//! Walks the registry, and calls each function with huge, long, deep and negative arguments under a memory limit.
//!
//! In a debug build, the guard asserts that no call makes more than its function has declared.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::server::TestServer;
use crate::sql::{MacroKind, ParameterType, all_macros, reference_page};
use alula_core::error::ErrorKind;
use alula_core::exec::aggregate::aggregate_functions;
use alula_core::exec::window_functions;
use alula_core::functions::scalar_functions;

const MEMORY_LIMIT: usize = 64 << 20;
/// One value of the greatest length may be made in one step, beside its arguments.
const MOST_STEPS_BETWEEN_CHECKPOINTS: u64 = 160 << 20;
const CALLS_OF_EACH_FUNCTION: usize = 8;

/// Values of one type that are meant to hurt.
struct Kind {
    data_type: DataType,
    values: &'static [&'static str],
}

fn kinds() -> Vec<Kind> {
    let list = |item| DataType::new_list(item, true);
    let kind = |data_type, values| Kind { data_type, values };
    vec![
        kind(
            DataType::Int64,
            &[
                "9223372036854775807",
                "-9223372036854775808",
                "2147483647",
                "-2147483648",
                "100000000000000",
                "-1",
                "0",
                "2",
                "3000",
            ],
        ),
        kind(DataType::Float64, &["1e308", "-1e308", "'NaN'::DOUBLE", "0.5e0"]),
        kind(
            DataType::Utf8View,
            &[
                "repeat('a', 20000)",
                "repeat('a', 5000) || 'b'",
                "repeat('ΐ', 3000)",
                "repeat('%+', 2000)",
                "repeat('(a?)', 1000)",
                "repeat('$0${', 200)",
                "'.*[^a]|a'",
                "'(a{100}){100}'",
                "'g'",
                "'hex'",
                "''",
            ],
        ),
        kind(
            list(DataType::Int64),
            &["range(20000)", "array_repeat(NULL::BIGINT, 5000)", "[]::BIGINT[]", "[-9223372036854775808]"],
        ),
        kind(list(DataType::Utf8View), &["array_repeat(repeat('a', 100), 1000)", "['']"]),
        kind(list(list(list(DataType::Int64))), &["[[range(2000)], []]", "[[]::BIGINT[][]]"]),
        kind(DataType::Date32, &["DATE '9999-12-31'", "DATE '0001-01-01'"]),
        kind(
            DataType::Timestamp(TimeUnit::Microsecond, None),
            &["'9999-12-31 23:59:59'::TIMESTAMP(6)", "'1700-01-01'::TIMESTAMP(6)", "'2200-01-01'::TIMESTAMP(6)"],
        ),
        kind(
            DataType::Interval(IntervalUnit::MonthDayNano),
            &["INTERVAL '1 day -24 hours'", "INTERVAL '1 microsecond'", "INTERVAL '-2147483647 months'"],
        ),
        kind(DataType::Boolean, &["true"]),
    ]
}

/// Lists of arguments that the function's signature takes.
fn arguments_for(function: &impl UDFCoercionExt, random: &mut StdRng) -> Vec<Vec<&'static str>> {
    let kinds = kinds();
    let fits = |chosen: &Vec<&Kind>| {
        let fields: Vec<_> = chosen.iter().map(|kind| Arc::new(Field::new("", kind.data_type.clone(), true))).collect();
        fields_with_udf(&fields, function).is_ok()
    };
    let mut fitting = Vec::new();
    for count in 0..=4 {
        // The first kinds are the usual ones for later arguments.
        let mut choose = |index| kinds[..if index < 3 { kinds.len() } else { 3 }].choose(random).unwrap();
        let tries = (0..[1, 30, 200, 400, 200][count]).map(|_| (0..count).map(&mut choose).collect::<Vec<_>>());
        fitting.extend(tries.filter(fits).take(CALLS_OF_EACH_FUNCTION));
    }
    fitting.shuffle(random);
    fitting.truncate(CALLS_OF_EACH_FUNCTION);
    fitting.iter().map(|chosen| chosen.iter().map(|kind| *kind.values.choose(random).unwrap()).collect()).collect()
}

/// Some arguments are columns, and the others constants.
fn statement(call: impl Fn(String) -> String, arguments: &[&str], rows: usize, random: &mut StdRng) -> String {
    let mut argument = |(index, value): (usize, &&str)| {
        let is_column = *[true, index == 0, false].choose(random).unwrap();
        if is_column { format!("CASE WHEN value >= 0 THEN {value} END") } else { (*value).to_owned() }
    };
    let arguments: Vec<_> = arguments.iter().enumerate().map(&mut argument).collect();
    format!("SELECT count(v) FROM (SELECT {} AS v FROM range({rows}))", call(arguments.join(", ")))
}

/// Seeds can be given as `FUNCTION_SEEDS=first..end`.
pub fn seeds() -> std::ops::Range<u64> {
    let given = std::env::var("FUNCTION_SEEDS").unwrap_or("0..1".to_owned());
    given.split_once("..").map(|(first, end)| first.parse().unwrap()..end.parse().unwrap()).unwrap()
}

/// Each statement may fail, but only with a message for its user.
async fn check(statements: Vec<String>) {
    let server = TestServer::start(&[("memory-limit", &MEMORY_LIMIT.to_string())]).await;
    let (mut faults, mut answers) = (Vec::new(), 0);
    for sql in &statements {
        let outcome = server.rows(sql).await;
        let query = server.engine.registry().queries().into_iter().max_by_key(|query| query.last_moment()).unwrap();
        let (steps, bytes) = (query.scope.tripwire.most_steps(), query.memory.peak());
        match outcome {
            // DataFusion calls some wrong arguments an internal error.
            Err(error) if error.kind == ErrorKind::Internal && error.message.contains("hit a bug") => {
                faults.push(format!("{sql}: {error}"));
            }
            _ if steps > MOST_STEPS_BETWEEN_CHECKPOINTS => faults.push(format!("{sql}: {steps} steps at once")),
            _ if bytes > MEMORY_LIMIT + MEMORY_LIMIT / 4 => faults.push(format!("{sql}: {bytes} bytes")),
            outcome => answers += usize::from(outcome.is_ok()),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(answers > statements.len() / 4, "only {answers} of {} statements were answered", statements.len());
}

#[test]
fn every_function_of_datafusion_is_declared() {
    fn undeclared<T>(builtin: Vec<Arc<T>>, ours: Vec<Arc<T>>, name: fn(&T) -> &str) -> Vec<String> {
        let ours: BTreeSet<_> = ours.iter().map(|function| name(function)).collect();
        builtin.iter().map(|function| name(function)).filter(|name| !ours.contains(name)).map(str::to_owned).collect()
    }
    let missing = [
        undeclared(SessionStateDefaults::default_scalar_functions(), scalar_functions(), |it| it.name()),
        undeclared(SessionStateDefaults::default_aggregate_functions(), aggregate_functions(), |it| it.name()),
        undeclared(SessionStateDefaults::default_window_functions(), window_functions(), |it| it.name()),
    ];
    assert_eq!(missing.concat(), Vec::<String>::new());
}

#[tokio::test]
async fn scalar_functions_keep_to_their_declarations() {
    let mut statements = Vec::new();
    for mut random in seeds().map(StdRng::seed_from_u64) {
        for function in scalar_functions().iter().filter(|function| !function.name().starts_with('$')) {
            for arguments in arguments_for(function.as_ref(), &mut random) {
                statements.push(statement(|it| format!("\"{}\"({it})", function.name()), &arguments, 3, &mut random));
            }
        }
    }
    check(statements).await;
}

#[tokio::test]
async fn aggregate_and_window_functions_keep_within_the_limit() {
    const CLAUSES: [&str; 5] = [
        "",
        "OVER ()",
        "OVER (ORDER BY value)",
        "OVER (ORDER BY value ROWS BETWEEN 5 PRECEDING AND UNBOUNDED FOLLOWING)",
        "FILTER (WHERE value > 2) OVER ()",
    ];
    let mut statements = Vec::new();
    for mut random in seeds().map(StdRng::seed_from_u64) {
        let mut calls = Vec::new();
        for function in aggregate_functions().iter().filter(|function| !function.name().starts_with('$')) {
            let all = arguments_for(function.as_ref(), &mut random).into_iter();
            calls.extend(all.map(|arguments| (function.name().to_owned(), arguments, &CLAUSES[..])));
        }
        for function in window_functions() {
            let all = arguments_for(function.as_ref(), &mut random).into_iter();
            calls.extend(all.map(|arguments| (function.name().to_owned(), arguments, &CLAUSES[1..4])));
        }
        for (name, arguments, clauses) in calls {
            let clause = clauses.choose(&mut random).unwrap();
            statements.push(statement(|it| format!("{name}({it}) {clause}"), &arguments, 12, &mut random));
        }
    }
    check(statements).await;
}

#[tokio::test]
async fn macros_keep_within_the_limit() {
    const JSON: &[&str] =
        &["repeat('[', 20000)", "'[' || repeat('{\"a\":1},', 5000) || '1e999]'", "'{\"a\":\"\\ud800\"}'"];
    let (kinds, mut statements) = (kinds(), Vec::new());
    let values_for = |parameter| -> Vec<&str> {
        match parameter {
            ParameterType::Json => JSON.to_vec(),
            ParameterType::Path => vec!["'a'", "'$[#-1].a'", "-9223372036854775808", "'$' || repeat('[0]', 5000)"],
            ParameterType::Wildcard => vec!["'$[*].*'"],
            ParameterType::OffsetFormat => vec!["'%z'"],
            ParameterType::Unit => vec!["'year'", "'week'", "'microsecond'"],
            ParameterType::Map => vec!["map(range(5000), range(5000))"],
            ParameterType::Instant => vec!["'2262-04-11 23:47:16'::TIMESTAMPTZ"],
            _ => kinds
                .iter()
                .filter(|it| parameter.takes(&it.data_type, None))
                .flat_map(|it| it.values)
                .copied()
                .collect(),
        }
    };
    for mut random in seeds().map(StdRng::seed_from_u64) {
        for definition in all_macros().iter().filter(|it| it.kind != MacroKind::Binder) {
            definition.body().unwrap();
            // Each path of a list reads the document again, which for thousands takes a debug build minutes.
            let reads_json = definition.parameters.iter().any(|it| it.kind == ParameterType::Json);
            let mut choices: Vec<_> = definition.parameters.iter().map(|it| values_for(it.kind)).collect();
            for values in choices.iter_mut().filter(|_| reads_json) {
                values.retain(|value| !value.contains("range(") && !value.starts_with("array_repeat"));
            }
            for _ in 0..3 {
                let arguments: Vec<_> = choices.iter().map(|values| *values.choose(&mut random).unwrap()).collect();
                statements.push(statement(
                    |it| format!("\"{}\"({it})", definition.names[0]),
                    &arguments,
                    3,
                    &mut random,
                ));
            }
        }
    }
    check(statements).await;
}

/// `WRITE_DOCS=1` writes the page anew.
#[test]
fn the_reference_lists_every_function() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/functions.md");
    if std::env::var_os("WRITE_DOCS").is_some() {
        std::fs::write(path, reference_page()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference_page(), "run this test with WRITE_DOCS=1");
}
