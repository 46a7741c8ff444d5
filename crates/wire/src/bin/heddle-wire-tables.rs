//! Prints every message, enumeration and method as tab-separated rows, to be compared with Hadoop's own.

use heddle_wire::{messages, protocols};

fn main() {
    for schema in messages::message_schemas() {
        for field in schema.fields {
            let name = field.name.trim_start_matches("r#");
            let (number, label, kind, type_name) = (field.number, field.label, field.kind, field.type_name);
            let default = field.default.unwrap_or_default();
            println!("field\t{}\t{number}\t{name}\t{label:?}\t{kind}\t{type_name}\t{default}", schema.name);
        }
    }
    for schema in messages::enum_schemas() {
        for (name, number) in schema.values {
            println!("value\t{}\t{number}\t{name}", schema.name);
        }
    }
    for method in protocols::SIGNATURES {
        println!(
            "method\t{}\t{}\t{}\t{}",
            method.protocol, method.name, method.request.name, method.response.name
        );
    }
}
