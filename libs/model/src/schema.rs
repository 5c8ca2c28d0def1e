//! Table schemas, in Foundry's shape.

use crate::parsing::{DateOrder, Parsing};

crate::named_enum! {
    FieldType, "SCREAMING_SNAKE_CASE" {
        Array, Binary, Boolean, Byte, Date, Decimal, Double, Float, Integer, Long, Map, Short, String, Struct,
        Timestamp,
    }
}

crate::named_enum! {
    /// How a dataset's table files are read.
    #[derive(Default)]
    DataframeReader, "SCREAMING_SNAKE_CASE" {
        #[default]
        Parquet,
        Csv,
        /// JSON Lines.
        Json,
    }
}

crate::requests! {
    pub struct DatasetSchema {
        pub field_schema_list: Vec<FieldSchema>,
    }

    pub struct FieldSchema {
        #[serde(rename = "type")]
        pub kind: FieldType,
        pub name: Option<String>,
        pub nullable: bool,
        pub user_defined_type_class: Option<String>,
        #[schema(value_type = Option<Object>)]
        pub custom_metadata: Option<serde_json::Value>,
        #[schema(no_recursion)]
        pub array_subtype: Option<Box<FieldSchema>>,
        pub precision: Option<u8>,
        pub scale: Option<i8>,
        #[schema(no_recursion)]
        pub map_key_type: Option<Box<FieldSchema>>,
        #[schema(no_recursion)]
        pub map_value_type: Option<Box<FieldSchema>>,
        #[schema(no_recursion)]
        pub sub_schemas: Option<Vec<FieldSchema>>,
    }

    /// How CSV files are written. They are UTF-8, and their first row names the columns.
    #[derive(Default)]
    pub struct CsvOptions {
        /// One ASCII character; a comma by default.
        pub delimiter: Option<char>,
        /// The text that stands for null; by default, an empty field.
        pub null_marker: Option<String>,
    }

    /// A schema that someone put on a dataset, or had detected.
    pub struct DeclaredSchema {
        pub schema: DatasetSchema,
        pub reader: DataframeReader,
        #[serde(default)]
        pub csv: CsvOptions,
        pub detected: Option<Detection>,
    }

    /// How text files were read to find a schema, and so how they are read under it.
    #[derive(Default)]
    pub struct Detection {
        pub settings: Parsing,
        /// As the files proved them, or the settings give them.
        pub decimal_separator: Option<char>,
        pub date_order: Option<DateOrder>,
    }
}
