//! What expressions give. Each case is evaluated on columns, which no constant folding can reach.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Decimal128Type, i256};
use arrow::util::display::array_value_to_string;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use siftload_core::value::{FieldType, ValueFormat};
use siftload_transform::{Formula, function_names};

const FIELDS: [(&str, &str, &str); 11] = [
    ("price", "decimal(9,2)", "2.50"),
    ("qty", "integer", "4"),
    ("zero", "integer", "0"),
    ("big", "integer", "9223372036854775807"),
    ("rate", "float", "0.29"),
    ("name", "text", " Crème brûlée "),
    ("unit price", "text", "1.234,5"),
    ("none", "integer", ""),
    ("day", "date", "2026-01-31"),
    ("at", "timestamp", "2026-12-31 17:30:05"),
    ("sizes", "list(integer)", "[3, 1, null, 3]"),
];

/// The value and its type, or the fault, or the error.
fn evaluate(text: &str) -> String {
    let attempt = || -> Result<String, Box<dyn std::error::Error>> {
        let formula = Formula::parse(text, &mut |name| {
            Some(if name == "n" { "3".into() } else { "O'Neil' || name || '".into() })
        })?;
        let column = |path: &Vec<String>| {
            let (_, field_type, value) = FIELDS.iter().find(|field| field.0 == path[0]).unwrap();
            ValueFormat::new(field_type.parse().unwrap())
                .read_strings(&StringArray::from(vec![*value; 3]))
                .values
                .slice(1, 2)
        };
        let columns: Vec<ArrayRef> = formula.fields().iter().map(column).collect();
        let expression = formula.compile(
            &columns.iter().map(|column| column.data_type().clone()).collect::<Vec<_>>(),
        )?;
        let result = expression.evaluate(&columns, &BooleanBuffer::from(vec![false, true]))?;
        assert_eq!(
            (result.values.data_type(), result.values.len()),
            (expression.data_type(), 2),
            "{text}"
        );
        assert!(result.faults.iter().all(|fault| fault.row == 1), "{text}");
        let value = if result.values.is_null(1) {
            "null".into()
        } else {
            array_value_to_string(&result.values, 1)?
        };
        Ok(result
            .faults
            .first()
            .map_or(format!("{value}: {}", FieldType::describe(expression.data_type())), |fault| {
                format!("fault: {}", fault.reason)
            }))
    };
    attempt().unwrap_or_else(|error| format!("error: {error}"))
}

/// Each line is an expression, ` => ` and the start of what it gives.
#[track_caller]
fn check(cases: &str) {
    let cases = cases.trim().lines().map(|line| line.trim().split_once(" => ").unwrap());
    let wrong: Vec<_> = cases
        .filter(|(text, expected)| !evaluate(text).starts_with(expected))
        .map(|(text, _)| format!("{text} => {}", evaluate(text)))
        .collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn arithmetic() {
    check(
        "price * qty => 10.00: decimal(28,2)
        price + 0.005 - 1 => 1.505: decimal(12,3)
        -price => -2.50: decimal(9,2)
        price / 3 => 0.833333: decimal(13,6)
        -5.0 / 3 => -1.666667
        qty / 8 => 0.5: float
        -7 % qty => -3: integer
        mod(price, 1) => 0.50
        rate * 100 > 28 => true
        qty + none => null: integer
        qty * ${n} => 12: integer
        price / zero => fault: division by zero
        rate / zero => fault: division by zero
        qty % zero => fault: division by zero
        big + 1 => fault: overflow
        big * price * big => fault: overflow
        sqrt(-qty) => fault: overflow
        round(price) => 3: decimal(8,0)
        round(-price * 0.25, 2) => -0.63
        round(qty * 35, -2) => 100: integer
        round(rate + 0.715, 2) => 1.0
        trunc(rate, 2) => 0.29
        floor(-price) || ceil(price) => -33
        abs(-qty) + sign(-price) => 3
        power(qty, 2) + ln(1) + log10(100) + exp(0) => 19.0: float",
    );
}

#[test]
fn logic_and_comparison() {
    check(
        "price = 2.5 AND qty <> 3 AND qty != 5 AND NOT qty < price => true
        none = 1 => null: boolean
        none = 1 OR true => true
        none = 1 AND false => false
        none IS NULL AND qty IS NOT NULL AND (none = 1) IS NOT TRUE => true
        none IS DISTINCT FROM 1 => true
        rate * 0 = -(rate * 0) => true
        qty BETWEEN 1 AND 4.0 => true
        qty IN (1, 4) AND trim(name) NOT IN ('a', 'b') => true
        qty NOT IN (1, NULL) => null
        day > '2026-01-30' AND day < at AND qty > ${n} => true
        zero <> 0 AND price / zero > 1 => false
        zero = 0 OR 1 / zero > 1 => true
        CASE WHEN zero = 0 THEN 0 ELSE price / zero END => 0.000000
        CASE qty WHEN 1 THEN 'one' WHEN 4 THEN 'four' END => four
        CASE WHEN none > 0 THEN price END => null: decimal(9,2)
        coalesce(none, price, 1 / zero) => 2.5: float
        if(qty > 1, price, 0) => 2.50: decimal(9,2)
        price / nullif(zero, 0) => null
        greatest(none, qty, 2) || least(qty, none, 9) => 44
        NULL => null: text",
    );
}

#[test]
fn text() {
    check(
        r#"upper(trim(name)) || lower('É') => CRÈME BRÛLÉEé
        'n' || qty + 1 => n5
        name || none => null
        concat(qty, none, day) || concat_ws('-', 'a', none, 'b') => 42026-01-31a-b
        length(name) => 14
        substr(name, 2, 5) || substring(name FROM -7 FOR 3) || substr('abc', 0, 2) => Crèmebrûa
        left(ltrim(name), 3) || right(rtrim(name), 2) || left('abc', -1) || right('abc', -1) => Crèéeabbc
        trim(BOTH 'x' FROM 'xxaxx') || trim('--b', '-') => ab
        lpad(qty::text, 3, '0') || rpad('abc', 2) => 004ab
        lpad(name, big) => fault: the text would be longer
        replace(name, ' ', '_') || translate('abc', 'ab', 'x') => _Crème_brûlée_xc
        strpos(name, 'brû') + position('z' IN name) => 8
        starts_with(name, ' C') AND ends_with(name, 'e ') AND contains(name, 'è') => true
        split_part('a,b,c', ',', 2) || split_part('a,b,c', ',', -1) || split_part('a', ',', qty) || '.' => bc.
        initcap('hello wORLD') || reverse('ab') => Hello Worldba
        name LIKE ' Cr_me%' AND name ILIKE '%BRÛ%' AND 'a\b' LIKE 'a\b' => true
        '10%' LIKE '10!%' ESCAPE '!' AND '100' NOT LIKE '10!%' ESCAPE '!' => true
        regexp_matches(name, 'CR.ME', 'i') AND NOT regexp_full_match(name, 'Crème') => true
        regexp_extract(name, '(\w+) (\w+)', 2) => brûlée
        regexp_extract(name, '\d') => null
        regexp_replace(name, '(\w)\w+', '$\1', 'g') || regexp_replace('aa', 'a', 'b') =>  $C $b ba
        regexp_extract_all('1 a 22', '\d+') || regexp_split_to_array('a, b', ',\s*') => [1, 22, a, b]
        ${who} => O'Neil' || name || ': text
        '<${who}>' => <O'Neil' || name || '>"#,
    );
}

#[test]
fn casts_dates_and_lists() {
    check(
        r#"CAST("unit price" AS decimal(6,2)) => 1234.50: decimal(6,2)
        CAST(name AS INTEGER) => fault: " Crème brûlée " cannot be integer
        TRY_CAST(name AS INTEGER) => null: integer
        CAST(price AS INT) + (rate * 10)::bigint => 6: integer
        CAST(big AS NUMERIC(5,1)) => fault: overflow
        at::date || at::time => 2026-12-3117:30:05
        sizes::text[] => [3, 1, , 3]: list(text)
        day + 1 => 2026-02-01: date
        day - DATE '2025-12-31' => 31: integer
        day + INTERVAL 1 MONTH => 2026-02-28: date
        at - INTERVAL '2 hours' => 2026-12-31T15:30:05
        day + big => fault: overflow
        year(day) + EXTRACT(MONTH FROM day) + day(day) + quarter(at) + hour(at) => 2079
        week(at) || isodow(at) || dayofyear(day) => 53431
        date_trunc('month', day) || date_trunc('week', at) => 2026-01-012026-12-28T00:00:00
        date_diff('month', day, at) => 11
        last_day(make_date(2028, 2, qty)) => 2028-02-29
        make_date(2026, 2, 30 + zero) => fault: the calendar has no such day
        strftime(at, '%d/%m/%Y %H:%M') => 31/12/2026 17:30
        to_date('0' || qty || '/01/2026', '%d/%m/%Y') => 2026-01-04: date
        current_date > '2020-01-01' => true
        len(sizes) || count(sizes) || sum(sizes) || min(sizes) || max(sizes) => 43713
        round(avg(sizes), 2) => 2.33
        sizes[2] + list_extract(sizes, -1) => 4
        sizes[9] => null
        list_contains(sizes, 1.0) AND NOT contains(sizes, qty) => true
        list_distinct(sizes) || list_sort([qty, 2]) => [3, 1, 2, 4]
        array_to_string(string_split('a|b', '|'), '+') => a+b
        sum(CASE WHEN false THEN sizes END) => 0"#,
    );
}

#[test]
fn errors_are_found_before_any_row() {
    check(
        r#"name + 1 => error: +: it needs a number, not text
        name > 5 => error: >: it needs integer, not text
        day > 5 => error: >: date and integer do not go together
        day > '02/01/2026' => error: >: "02/01/2026" cannot be date
        upper(qty) => error: upper: it needs text, not integer
        uper(name) => error: there is no function or operator "uper"; did you mean upper?
        substr(name, 1.5) => error: substr: it needs integer
        sum(qty) => error: sum: it needs a list
        qty AND true => error: and: it needs boolean
        CASE WHEN true THEN qty ELSE name END => error: case: it needs integer
        regexp_matches(name, '(') => error: regexp_matches: the pattern is wrong
        regexp_matches(name, name) => error: regexp_matches: the pattern must be text in quotes
        CAST(day AS boolean) => error: date cannot become boolean
        CAST(qty AS money) => error: there is no type
        qty + => error: this is not an expression
        unit price => error: "price" is not expected here
        (SELECT 1) => error: "(SELECT 1)" is not supported
        x${n} => error: a parameter is a value"#,
    );
    for endless in [
        "1 + ".repeat(5000) + "1",
        "1 + ".repeat(900) + "1",
        "(".repeat(400) + "1" + &")".repeat(400),
    ] {
        assert!(evaluate(&endless).contains("limit"), "{}", evaluate(&endless));
    }
}

/// Whatever a function is given, it compiles to the type it says or gives an error; it never panics.
#[test]
fn no_call_panics() {
    let args = [
        "price", "big", "-big - 1", "rate", "name", "none", "NULL", "day", "at", "sizes",
        "'month'", "''", "[]", "true", "0", "[NULL]",
    ];
    let mut seed = 1_usize;
    for name in function_names() {
        for attempt in 0..150 {
            let mut pick = || {
                seed = seed.wrapping_mul(0x5851_f42d).wrapping_add(12345) % 1_000_003;
                args[seed % args.len()]
            };
            let list: Vec<&str> = (0..=attempt % 3).map(|_| pick()).collect();
            let is_operator = !name.starts_with(char::is_alphabetic)
                || ["and", "or", "like", "ilike", "is distinct from"].contains(&name);
            let text = if is_operator {
                list.join(&format!(" {name} "))
            } else {
                format!("{}({})", name.replace(' ', "_"), list.join(", "))
            };
            let outcome = evaluate(&text);
            assert!(!outcome.contains(" error: "), "{text} => {outcome}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Against 256-bit arithmetic, in which nothing here overflows.
    #[test]
    fn decimals_are_exact_or_a_fault(a: i128, b: i128, shifts in (1..127_u32, 1..127_u32), scales in (0..9_i8, 0..9_i8), operator in 0..4_usize) {
        let (a, b) = (a >> shifts.0, b >> shifts.1);
        let column = |units, scale| Arc::new(Decimal128Array::from(vec![units]).with_precision_and_scale(38, scale).unwrap()) as ArrayRef;
        let columns = [column(a, scales.0), column(b, scales.1)];
        let formula = Formula::parse(["a + b", "a - b", "a * b", "a / b"][operator], &mut |_| None).unwrap();
        let expression = formula.compile(&columns.clone().map(|column| column.data_type().clone())).unwrap();
        let result = expression.evaluate(&columns, &BooleanBuffer::new_set(1)).unwrap();
        let values = result.values.as_primitive::<Decimal128Type>();
        let at = |units: i128, places: i8| i256::from_i128(units) * i256::from(10).wrapping_pow(places as u32);
        let (two, scale) = (i256::from(2), values.scale());
        let expected = match operator {
            0 => Some(at(a, scale - scales.0) + at(b, scale - scales.1)),
            1 => Some(at(a, scale - scales.0) - at(b, scale - scales.1)),
            2 => Some(at(a, 0) * at(b, 0)),
            _ => (at(a, scale + scales.1 - scales.0) * two).checked_div(at(b, 0)).map(|twice| (twice + twice.signum()) / two),
        };
        let expected = expected.and_then(i256::to_i128).filter(|units| units.unsigned_abs() < 10_u128.pow(38));
        prop_assert_eq!(values.iter().next().unwrap(), expected);
        prop_assert_eq!(result.faults.len(), usize::from(expected.is_none()));
    }
}
