//! What decodes, encodes to something that decodes to the same, on one line.
#![no_main]

use std::fmt::Debug;

use acp_core::types::*;

fn is_stable<T: serde::Serialize + serde::de::DeserializeOwned + PartialEq + Debug>(text: &str) {
    let Ok(first) = serde_json::from_str::<T>(text) else { return };
    let encoded = serde_json::to_string(&first).unwrap();
    let second: T = serde_json::from_str(&encoded).unwrap();
    assert!(!encoded.contains('\n'));
    assert_eq!(first, second, "{encoded}");
}

macro_rules! by_method {
    ($($variant:ident $name:literal $direction:ident ($params:ident) $(-> $result:ident)?;)*) => {
        fn check(method: Method, text: &str) {
            $(if method == Method::$variant {
                is_stable::<$params>(text);
                $(is_stable::<$result>(text);)?
            })*
        }
    };
}

with_methods!(by_method);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [index, text @ ..] = input
        && let Ok(text) = str::from_utf8(text)
    {
        check(Method::ALL[usize::from(*index) % Method::ALL.len()], text);
    }
});
