//! Tables as text.

use ndfuse::io::{CsvOptions, Table, read_csv};
use ndfuse::prelude::*;
use ndfuse::{Complex, Element, bf16, f16};

use super::*;
use crate::allocator::{Shortage, short_of};
use crate::support::*;

const NAN: f64 = f64::NAN;

fn plain() -> CsvOptions {
    CsvOptions::default()
}

fn read<T: Element>(text: impl AsRef<[u8]>, options: &CsvOptions) -> ndfuse::Result<Table<T>> {
    read_csv(text.as_ref(), options)
}

#[track_caller]
fn assert_reads(text: impl AsRef<[u8]>, options: &CsvOptions, want: &NdArray<f64>) {
    let shown = |array: &NdArray<f64>| format!("{:?} {:?}", array.shape(), array.to_vec());
    let got = read(&text, options).map(|table| shown(&table.values)).map_err(|error| error.to_string());
    assert_eq!(got, Ok(shown(want)), "{:.300}", String::from_utf8_lossy(text.as_ref()));
}

#[test]
fn ordinary_variations_give_the_same_table() {
    let (clean, want) = ("a,b,c\n0.5,-2,1234.25\n3,4.75,6\n", array![[0.5, -2.0, 1234.25], [3.0, 4.75, 6.0]]);
    let (rows, german) = (&clean[6..], clean.replace(',', ";").replace('.', ","));
    let named = [
        clean.into(),
        clean.trim().into(),
        format!("\u{feff}{clean}"),
        format!("sep=:\n{}", clean.replace(',', ":")),
        format!("Results, run 3\n\n{clean}\n  \n,,\n"),
        format!("Results,,\nRows:,2,\n,,\n{clean}"),
        format!("Run 12 of 2026\n{clean}# the end\n"),
        format!("group,,other\n{clean}"),
        format!("# made by us\n# a,b,c\n{}", rows.replacen('\n', " # first\n#9,9,9\n", 1)),
        format!("\"{}", clean.replace(',', "\",\"").replace('\n', "\"\n\"")).trim_end_matches('"').into(),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', ",\n\n"),
        clean.replace(',', " , "),
        clean.replace(',', ", "),
        clean.replace(',', "  ,"),
        format!("A\n{clean}"),
        clean.replace(',', "\t"),
        clean.replace(',', "|"),
        clean.replace(',', "  \t "),
        clean.replace('-', "\u{2212}"),
        clean.replace("1234.25", "\"1,234.25\""),
        clean.replace("4.75", " \"+475E-2\""),
        clean.replace("0.5", "\"0,5\"").replace("1234.25", "\"1234,25\"").replace("4.75", "\"4,75\""),
        german.replace("1234", "1.234"),
        german.replace("1234", "1\u{a0}234"),
        german.replace(';', " "),
        german,
    ];
    for text in named {
        assert_reads(&text, &plain(), &want);
        assert_eq!(read::<f32>(&text, &plain()).unwrap().names, ["a", "b", "c"], "{text}");
        assert_reads(&text, &plain().columns(&["C", "a"]), &want.select(1, &array![2, 0]));
    }
    for text in
        [rows.into(), format!("Results\n{rows}"), format!("\u{feff}{rows}"), rows.replace('\n', ",\n")]
    {
        assert_reads(&text, &plain(), &want);
        assert!(read::<f32>(&text, &plain()).unwrap().names.is_empty());
    }
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_reads(utf16, &plain(), &want);
    assert_reads([b"\xb0C,b,c\n", rows.as_bytes()].concat(), &plain(), &want);
}

#[test]
fn blanks_beside_another_delimiter_split_nothing() {
    assert_reads("10  ,20\n40  ,50\n", &plain(), &array![[10.0, 20.0], [40.0, 50.0]]);
    assert_reads(" 10,  5,200\n", &plain(), &array![[10.0, 5.0, 200.0]]);
    for text in ["name,v\nRoom 101,5\n", "date\tv\n5 Jan 2024\t5\n"] {
        assert_reads(text, &plain().columns(&["v"]), &array![[5.0]]);
    }
    assert_reads("0,1\n-1,-2\n", &plain(), &array![[0.0, 1.0], [-1.0, -2.0]]);
}

#[test]
fn missing_cells_are_nan() {
    assert_reads(
        "a,b\n#n/a,1\nna,N/a\n,NULL\n2,\n",
        &plain(),
        &array![[NAN, 1.0], [NAN, NAN], [NAN, NAN], [2.0, NAN]],
    );
    assert_reads("nan,nan\n1,2\n", &plain(), &array![[NAN, NAN], [1.0, 2.0]]);
    assert_reads("a b\n\"\"\n1 2\n", &plain(), &array![[1.0, 2.0]]);
    assert_reads("1\t\t3\n", &plain(), &array![[1.0, NAN, 3.0]]);
    assert_reads("x\n\"\"\n1\n", &plain(), &array![[NAN], [1.0]]);
    assert_reads("a,b\n1,\n2,\n", &plain(), &array![[1.0, NAN], [2.0, NAN]]);
    assert_reads("who,a,b\nAnn,,\nBo,1,2\n", &plain().columns(&["a"]), &array![[NAN], [1.0]]);
    assert_reads("a,b\n", &plain(), &NdArray::zeros((0, 2)));
}

#[test]
fn what_could_mean_two_things_names_the_option_that_settles_it() {
    let cases = [
        (
            "a;b\n1,234;5\n",
            "line 2: in column \"a\", \"1,234\" may have",
            plain().decimal_comma(true),
            array![[1.234, 5.0]],
        ),
        ("a,b\n\"1,234\",0.5\n", "decimal_comma(false)", plain().decimal_comma(false), array![[1234.0, 0.5]]),
        ("0,5;1.234\n", "decimal_comma(true)", plain().decimal_comma(true), array![[0.5, 1234.0]]),
        ("x\n1,234\n", "decimal_comma(true)", plain().decimal_comma(true), array![[1.234]]),
        (
            "x\n1,234\n",
            "decimal_comma(false)",
            plain().delimiter(b';').decimal_comma(false),
            array![[1234.0]],
        ),
        ("x\n1,234\n", "skip_rows(1)", plain().skip_rows(1), array![[1.0, 234.0]]),
        ("0,1\n0.5,1.5\n", "header(true)", plain().header(true), array![[0.5, 1.5]]),
        (",0\n0,7\n", "header(false)", plain().header(false), array![[NAN, 0.0], [0.0, 7.0]]),
        (
            "t,v\ns,m/s\n1,2\n",
            "line 2: in column \"t\", \"s\" is not a number",
            plain().skip_rows(1),
            array![[1.0, 2.0]],
        ),
        ("who,2025\nAnn,3\n", "header", plain().columns(&["2025"]), array![[3.0]]),
    ];
    for (text, hint, settled, want) in cases {
        assert_refused(read::<f64>(text, &plain()), hint);
        assert_reads(text, &settled, &want);
    }
    assert_reads("1,234;0,5\n", &plain(), &array![[1.234, 0.5]]);
    assert_reads("Spectra,\n400,500\n1,2\n", &plain().header(true), &array![[1.0, 2.0]]);
}

#[test]
fn a_fault_is_reported_with_its_line() {
    let cases = [
        (
            "a,who\r\n\r\n1,Ann\r\n",
            "line 3: in column \"who\", \"Ann\" is not a number; to leave out a column of text, name the others with `columns`",
        ),
        ("a,b\nabout 1,2\n3,4\n", "line 2: in column \"a\""),
        ("about 1,2\n3,4\n", "line 1: in column 1"),
        ("x\nabout 1\n3\n", "line 2"),
        ("a,b\n#DIV/0!,2\n3,4\n", "line 2: in column \"a\", \"#DIV/0!\""),
        ("a,b\n1,2\n3\n", "line 3: it has 1 cells"),
        ("a,b\n1,2\n3,4,5\n", "line 3: it has 3 cells"),
        ("a,b\n\n?,?\n1,2\n", "line 3: in column \"a\""),
        ("a,b\n1,2\n#¡DIV/0!,2\n", "line 3: in column \"a\""),
        ("\"a\" \"b\"\n\"1\" 1.5 2.5\n", "2 names, but 3 cells"),
        ("0\n1.5\n2.5\n", "it may number the columns"),
        ("1;2\n3\n", "line 2: it has 1 cells"),
        ("1,2\r3,4,5\r", "line 2: it has 3 cells"),
        ("a,b\n1,5,2,5\n", "line 1: there are 2 names, but 4 cells"),
        ("a;b\n1.5;2,5\n", "line 2: in column \"b\", \"2,5\" does not have the decimal mark"),
        ("1,2\n3,\"4\n5,6\n", "line 2: a quote is never closed"),
        ("1e39\n", "does not fit f32"),
        ("\n# nothing\n", "it has no rows"),
        ("PK\x03\x04", "spreadsheet's own file"),
    ];
    cases.iter().for_each(|(text, cause)| assert_refused(read::<f32>(text, &plain()), cause));
    assert_refused(
        read::<f32>("# x y\n1 2\n3 4\n", &plain().header(true)),
        "line 2: either it or the comment",
    );
    let only_a = plain().columns(&["a"]);
    assert_refused(read::<f32>("a,b\n1,x\n2,\"y\n3,z\n", &only_a), "line 3: a quote is never closed");
    assert_refused(read::<f32>("colour,a\nred,1\n#00f,2\n", &only_a), "line 3: it may be a comment or a row");
    assert_refused(read::<f32>("b,c\n1,2\n", &only_a), "no column \"a\" among [\"b\", \"c\"]");
    assert_refused(read::<f32>("a,a\n1,2\n", &only_a), "more than one column");
    assert_refused(read::<f32>("1", &plain().delimiter(b'"')), "the delimiter must be");
    assert_refused(read_csv::<f32>(std::io::repeat(b'1'), &plain()), "line 1: it is longer than the limit");
}

#[test]
fn integers_are_exact_or_refused() {
    let text = "7.000e+00,-0.0,9007199254740993.0,9.007199254740993e15,1200e-2\n";
    assert_eq!(
        read::<i64>(text, &plain()).unwrap().values,
        array![[7, 0, 9007199254740993, 9007199254740993, 12]]
    );
    for cell in ["7.5", "256", "-1", "inf", "1e-400", "1.0000000000000000001", "1e99999999999999999999"] {
        assert_refused(read::<u8>(format!("a,b\n1,{cell}\n"), &plain()), "does not fit u8");
    }
    assert_refused(read::<i32>("a,b\n1,\n", &plain()), "line 2: in column \"b\", \"\" is a missing value");
    assert_eq!(
        read::<bool>("TRUE,0\n1,false\n", &plain()).unwrap().values,
        array![[true, false], [true, false]]
    );
}

#[test]
fn exchanges_tables_with_python() {
    let table = array![[0.1, -2.5e-30, 1.0 / 3.0], [7.0, NAN, 1e21]];
    for bytes in [fixture!("savetxt.txt"), fixture!("pandas.csv"), fixture!("german.csv")] {
        assert_reads(bytes, &plain().columns(&["a", "b", "c"]), &table);
    }
    let complex = array![[Complex::new(1.0, 2.0), Complex::new(0.0, -0.5e-7)]];
    assert_eq!(read(fixture!("complex.csv"), &plain()).unwrap().values, complex);
    table.save_csv(for_python("table.csv")).unwrap();
    complex.save_csv(for_python("complex.csv")).unwrap();
}

#[test]
fn saved_numbers_read_back_to_the_same_bits() {
    fn check<T: Element>(mut make: impl FnMut(u64) -> T) {
        let mut rng = fastrand::Rng::with_seed(1);
        // Shifts give small integers, zeros and subnormal floats.
        let elements: Vec<T> =
            (0..6000).map(|_| make(rng.u64(..) >> [0, rng.u8(..64)][rng.usize(..2)])).collect();
        for width in [1, 2, 6000] {
            let (file, array) = (
                Scratch::new("a.csv"),
                NdArray::from_shape_vec((6000 / width, width), elements.clone()).unwrap(),
            );
            array.save_csv(&file).unwrap();
            let back = NdArray::<T>::load_csv(&file).unwrap();
            assert!(
                back.shape() == array.shape()
                    && format!("{:?}", back.to_vec().unwrap()) == format!("{elements:?}"),
                "{}",
                T::DTYPE
            );
        }
    }
    check(f64::from_bits);
    check(|bits| f32::from_bits(bits as u32));
    check(|bits| f16::from_bits(bits as u16));
    check(|bits| bf16::from_bits(bits as u16));
    check(|bits| Complex::new(f32::from_bits(bits as u32), -f32::from_bits((bits >> 32) as u32)));
    check(|bits| bits);
    check(|bits| bits as i16);
    check(|bits| bits % 2 == 0);
    assert_refused(NdArray::<u8>::zeros((1, 1, 1)).save_csv(Scratch::new("a.csv")), "at most two axes");
}

#[test]
fn rows_read_alike_before_and_after_a_comment() {
    let mut rng = fastrand::Rng::with_seed(3);
    let cells = [
        "7",
        "007",
        "-0",
        "+3",
        "1.5",
        "-.5e1",
        "1e",
        "1e400",
        "inf",
        "nan",
        "",
        " 2 ",
        "\"4\"",
        "\"4",
        "4\"",
        "x",
        "#",
        "1,5",
        "1234567890123456789",
    ];
    for _ in 0..3000 {
        let delimiter = rng.choice([",", ";", " ", "\t"]).unwrap();
        let row = Vec::from_iter((0..rng.usize(1..4)).map(|_| rng.choice(cells).unwrap())).join(delimiter);
        let options = plain().delimiter(delimiter.as_bytes()[0]).header(false).decimal_comma(rng.bool());
        // The comment ends the scan of plain rows, and the empty line keeps the lines' numbers the same.
        let [scanned, split] = ["", "# c"].map(|between| {
            let text = format!("1{delimiter}2\n{between}\n{row}\n");
            let floats = read::<f32>(&text, &options).and_then(|table| table.values.to_vec());
            format!("{floats:?} {:?}", read::<i16>(&text, &options).and_then(|table| table.values.to_vec()))
        });
        assert_eq!(scanned, split, "{row:?} {options:?}");
    }
}

#[test]
fn blocks_may_end_anywhere() {
    let mut rng = fastrand::Rng::with_seed(2);
    let notes = ["", "5\" pipe", "\"two\r\n9,9,9\r\nlines\"", "\"a, \"\"b\"\"\""];
    for (ending, kinds) in [("\n", 1), ("\r\n", 1), ("\r", 4), ("\r\n", 4)] {
        let rows: String =
            (0..90_000).map(|k| format!("{k},{},{}{ending}", notes[rng.usize(..kinds)], -k)).collect();
        let text = format!("{}a,note,b{ending}{rows}", format!("\"junk{ending}").repeat(70_000));
        let (options, want) = (
            plain().skip_rows(70_000).columns(&["a", "b"]),
            NdArray::range(0.0, 90_000.0, 1.0).insert_axis(1),
        );
        assert_eq!(read::<f64>(&text, &options).unwrap().values, want * array![1.0, -1.0]);
        let line = text.replace("\r\n", "\n").matches(['\n', '\r']).count() + 1;
        assert_refused(read::<f64>(text + "1,,x", &options), &format!("line {line}: "));
    }
}

#[test]
fn memory_is_about_the_size_of_the_result() {
    isolated(|| {
        let (file, table) = (Scratch::new("a.csv"), ndfuse::Rng::seed(1).uniform((250_000, 8), 0.0f64, 1.0));
        table.save_csv(&file).unwrap();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
        let within =
            |bytes| pool.install(|| short_of(Shortage::Total(bytes), || NdArray::<f64>::load_csv(&file)));
        assert_eq!(within(24 << 20).unwrap(), table);
        assert_refused(within(8 << 20), "out of memory");
    });
}
