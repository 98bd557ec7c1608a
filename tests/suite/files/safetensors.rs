//! The safetensors format.

use ndfuse::io::{SafetensorsReader, SafetensorsWriter};
use ndfuse::prelude::*;
use ndfuse::{Complex, bf16, f16};

use super::*;
use crate::allocator::{Shortage, short_of};
use crate::support::*;

macro_rules! each_type {
    ($name:ident, $T:ident => $body:expr) => {
        each_type!($name, $T => $body; "bool" bool, "int8" i8, "int16" i16, "int32" i32, "int64" i64, "uint8" u8, "uint16" u16,
            "uint32" u32, "uint64" u64, "float16" f16, "bfloat16" bf16, "float32" f32, "float64" f64, "complex64" Complex<f32>)
    };
    ($name:ident, $T:ident => $body:expr; $($text:literal $ty:ty),*) => {$({
        type $T = $ty;
        let $name = $text;
        $body;
    })*};
}

fn assert_complete(reader: &SafetensorsReader) {
    each_type!(name, T => assert_eq!(reader.read::<T>(name).unwrap(), array![[0, 1, 2], [3, 4, 100]].cast()));
    assert_eq!(reader.read::<f32>("empty").unwrap().shape(), [0, 3]);
    assert_eq!(reader.read_as::<f64>("scalar").unwrap(), NdArray::scalar(2.5));
}

fn file(header: &str, data: usize) -> Scratch {
    Scratch::holding(
        "a.safetensors",
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &vec![0; data]].concat(),
    )
}

#[test]
fn reads_what_python_writes() {
    let file = Scratch::holding("a.safetensors", fixture!("all.safetensors"));
    let reader = SafetensorsReader::open(&file).unwrap();
    assert_complete(&reader);
    assert_eq!((reader.names().len(), &reader.metadata()["by"][..]), (17, "Python"));
    assert_eq!(reader.shape("eight_bits").unwrap(), [2]);
    assert_refused(reader.read_as::<f32>("eight_bits"), "has the type F8_E4M3");
    assert_refused(reader.read::<f32>("float64"), "the data is f64, not f32");
    assert_refused(reader.read::<f32>("flaot32"), "the nearest name is \"float32\"");
}

#[test]
fn views_are_saved_in_logical_order_with_the_value_that_they_had() {
    for device in devices() {
        let (mut writer, file) = (SafetensorsWriter::new(), for_python("all.safetensors"));
        each_type!(name, T => {
            let mut stored = on(&device, array![[0, 3], [1, 4], [2, 100]].cast::<T>());
            writer.add_array(name, &stored.t()).unwrap();
            stored.set([0, 1], T::default()).unwrap()
        });
        writer.add_array("empty", &NdArray::<f32>::zeros((0, 3))).unwrap();
        writer.add_array("scalar", &NdArray::scalar(2.5f32)).unwrap();
        writer.add_metadata("by", "Rust");
        assert_refused(writer.add_array("int8", &array![1]), "taken");
        assert_refused(writer.add_array("__metadata__", &array![1]), "taken");
        assert_refused(writer.add_array("z", &array![Complex::new(1.0f64, 0.0)]), "no Complex<f64>");
        writer.save(&file).unwrap();
        assert_complete(&SafetensorsReader::open(&file).unwrap());
    }
}

#[test]
fn a_type_of_the_future_spoils_only_its_tensor() {
    let header = r#"{"a":{"dtype":"F3","shape":[5],"data_offsets":[0,2]},"b":{"dtype":"U8","shape":[],"data_offsets":[2,3]}}"#;
    let file = file(header, 3);
    let reader = SafetensorsReader::open(&file).unwrap();
    assert_refused(reader.dtype("a"), "has the type F3");
    assert_eq!(reader.read::<u8>("b").unwrap().item().unwrap(), 0);
}

#[test]
fn a_bad_header_is_refused_on_opening() {
    let tensor =
        |shape, offsets| format!(r#"{{"a":{{"dtype":"F32","shape":{shape},"data_offsets":{offsets}}}}}"#);
    let cases = [
        (file(&tensor("[3]", "[0,8]"), 8), "takes 12 bytes, but its offsets span 8"),
        (file(&tensor("[1000000000000]", "[0,4000000000000]"), 8), "truncated"),
        (file(&tensor("[4294967296,4294967296,4294967296,4294967296]", "[0,0]"), 0), "offsets span 0"),
        (file(&tensor("[1]", "[4,8]"), 8), "lies from byte 4"),
        (file(&tensor("[1]", "[0,4]"), 8), "too long"),
        (file(&tensor("[-1]", "[0,4]"), 4), "\"a\" is malformed"),
        (file("[]", 0), "no JSON object"),
        (Scratch::holding("a", 99_000_000u64.to_le_bytes()), "truncated inside its header"),
        (Scratch::holding("a", [255; 9]), "past the limit"),
        (Scratch::holding("a", "version https://git-lfs"), "Git LFS"),
        (Scratch::holding("a", ""), "only 0 bytes"),
    ];
    cases.iter().for_each(|(file, cause)| assert_refused(SafetensorsReader::open(file), cause));
}

#[test]
fn a_tensor_costs_its_own_size() {
    isolated(|| {
        let (mut writer, file) = (SafetensorsWriter::new(), Scratch::new("a.safetensors"));
        writer.add_array("small", &NdArray::<u8>::ones(1 << 20)).unwrap();
        writer.add_array("large", &NdArray::<u8>::ones(1 << 24)).unwrap();
        writer.save(&file).unwrap();
        Device::host().release_cached_memory();
        let reader = short_of(Shortage::Total(0), || SafetensorsReader::open(&file)).unwrap();
        let small = short_of(Shortage::Total(1 << 20), || reader.read::<u8>("small")?.into_vec());
        assert_eq!(small.unwrap(), vec![1; 1 << 20]);
    });
}
