//! How the time and the output of each scalar function grow with its arguments.
//!
//! A function that is not declared here is not registered. `tests/rust/functions.rs` holds each to its declaration.

use std::collections::HashMap;
use std::sync::LazyLock;

use Growth::*;

/// Unless it says otherwise, time is in proportion to the arguments and the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Growth {
    /// It only chooses, moves or describes values, or is rewritten before it runs. It is never wrapped.
    Passive,
    /// The result takes at most so many times the bytes of the arguments, plus `ROW_BYTES` for each row.
    Linear(u64),
    /// Likewise, but each argument may cause a pass over the largest.
    Rescanning(u64),
    /// The result is as long as all arguments together.
    Concatenation,
    /// Likewise, with the first between each two of the others.
    Separation,
    /// The first, as many times as the second says.
    Repetition,
    /// As many characters as the second says.
    Padding,
    /// As many items as the second says, filled up with the third.
    Resizing,
    /// A list from the first to the second, in steps of the third.
    Series,
    /// Each occurrence of the second in the first becomes the third.
    Replacement,
    /// Each item of the first may become the third.
    ItemReplacement,
    /// Every list is made as long as the longest.
    Zipping,
    /// The items of the first as text, with the second between them, and the third for a NULL.
    Joining,
    /// Time for every pair of their characters.
    EditDistance,
    /// The second is a pattern, which is compiled for each row unless it is constant.
    Matching(Search),
}

/// What is done with a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Search {
    Like,
    /// The third holds the flags.
    Test,
    /// Gives the text of each group. The third holds the flags.
    Groups,
    /// Goes from match to match. This argument holds the flags.
    Repeated(usize),
    /// Each match may become the third. The fourth holds the flags.
    Replacing,
}

/// By DataFusion's primary names, and those of `operator`.
const DECLARED: [(Growth, &str); 28] = [
    (
        Passive,
        "arrow_cast arrow_field arrow_metadata arrow_try_cast arrow_typeof cast_to_type coalesce current_date \
         current_time file_row_index get_field input_file_name named_struct now nvl nvl2 struct try_cast_to_type \
         version with_metadata",
    ),
    (
        Linear(0),
        "abs acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh cot degrees exp factorial floor gcd isnan iszero \
         lcm ln log log10 log2 nanvl pi power radians random round signum sin sinh sqrt tan tanh trunc \
         date_bin date_part date_trunc from_unixtime make_date make_time to_local_time \
         ascii bit_length character_length chr contains digest ends_with find_in_set md5 octet_length sha224 sha256 \
         sha384 sha512 starts_with strpos to_hex uuid $only_row \
         array_avg array_distance array_has array_has_all array_has_any array_length array_ndims array_position \
         array_product array_sum cardinality cosine_distance empty inner_product",
    ),
    (
        Linear(1),
        "btrim decode left ltrim nullif reverse right rtrim split_part substr substr_index union_extract union_tag \
         array_any_value array_append array_compact array_distinct array_element array_except array_intersect \
         array_max array_min array_pop_back array_pop_front array_prepend array_remove array_remove_all array_remove_n \
         array_replace array_reverse array_slice array_sort array_union flatten make_array map map_entries map_extract \
         map_keys map_values",
    ),
    (Linear(2), "array_dims encode lower overlay"),
    (Linear(3), "initcap upper"),
    (Linear(4), "translate"),
    // An item of one byte becomes a number of eight.
    (Linear(8), "array_add array_normalize array_positions array_scale array_subtract"),
    // Each character may become an item with a view of its own, and `%+` is a whole timestamp.
    (Linear(20), "string_to_array to_char"),
    (
        Rescanning(0),
        "to_date to_time to_timestamp to_timestamp_micros to_timestamp_millis to_timestamp_nanos \
         to_timestamp_seconds to_unixtime",
    ),
    (Rescanning(1), "greatest least"),
    (Concatenation, "array_concat concat concatenate"),
    (Separation, "concat_ws"),
    (Repetition, "array_repeat repeat"),
    (Padding, "lpad rpad"),
    (Resizing, "array_resize"),
    (Series, "generate_series range"),
    (Replacement, "replace"),
    (ItemReplacement, "array_replace_all array_replace_n"),
    (Zipping, "arrays_zip"),
    (Joining, "array_to_string"),
    (EditDistance, "levenshtein $jaro_winkler"),
    (Matching(Search::Like), "ilike like not_ilike not_like"),
    (
        Matching(Search::Test),
        "regexp_fails regexp_fails_ignoring_case regexp_like regexp_matches regexp_matches_ignoring_case",
    ),
    (Matching(Search::Groups), "regexp_match $regexp_extract"),
    (Matching(Search::Repeated(2)), "$regexp_extract_all $regexp_split"),
    (Matching(Search::Repeated(3)), "regexp_count"),
    (Matching(Search::Repeated(4)), "regexp_instr"),
    (Matching(Search::Replacing), "regexp_replace"),
];

/// These primitives cannot know the size of a result beforehand. They charge it to the query as it grows, and pass
/// checkpoints meanwhile. Their declarations bound only their work on the arguments.
const SELF_CHARGING: &str = "$format $json_extract_all $json_keys $json_locate $json_object $printf \
    $regexp_extract_all $regexp_split $split $strftime $to_json $variant_to_json";

impl Growth {
    pub(super) fn is_self_charging(function: &str) -> bool {
        SELF_CHARGING.split_whitespace().any(|name| name == function)
    }

    pub fn of(function: &str) -> Option<Self> {
        static BY_NAME: LazyLock<HashMap<&str, Growth>> = LazyLock::new(|| {
            DECLARED.iter().flat_map(|(growth, names)| names.split(' ').map(|name| (name, *growth))).collect()
        });
        BY_NAME.get(function).copied()
    }
}
