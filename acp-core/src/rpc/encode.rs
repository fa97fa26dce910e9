//! Writing frames. The id comes early, so that a peer can find it in a frame that it must refuse.

use acp_types::RequestId;
use serde::Serialize;

use super::writer::{push_json, push_string};
use crate::error::{Error, Result};

/// Room for a typical small frame, so that it takes one allocation.
const TYPICAL_BYTES: usize = 256;

/// A request. Params that serialize to `null` are left out.
pub fn request<P: Serialize + ?Sized>(id: &RequestId, method: &str, params: &P) -> Result<String> {
    call(open(Some(id))?, method, params)
}

/// A notification. Params that serialize to `null` are left out.
pub fn notification<P: Serialize + ?Sized>(method: &str, params: &P) -> Result<String> {
    call(open(None)?, method, params)
}

/// The response to `id`. A result that cannot be serialized is answered as that failure.
pub fn response<T: Serialize + ?Sized>(id: &RequestId, result: &T) -> String {
    reply(id, r#","result":"#, result).unwrap_or_else(|error| failure(id, &error))
}

/// The error response to `id`.
pub fn failure(id: &RequestId, error: &Error) -> String {
    reply(id, r#","error":"#, &error.to_wire()).expect("ids and errors always serialize")
}

/// Any other value, such as an entry of a history.
pub(crate) fn to_json<T: Serialize + ?Sized>(value: &T) -> serde_json::Result<String> {
    let mut text = String::with_capacity(TYPICAL_BYTES);
    push_json(&mut text, value).map(|()| text)
}

fn reply<T: Serialize + ?Sized>(id: &RequestId, member: &str, body: &T) -> Result<String> {
    let mut frame = open(Some(id))? + member;
    push_json(&mut frame, body)?;
    Ok(frame + "}")
}

fn open(id: Option<&RequestId>) -> Result<String> {
    let mut frame = String::with_capacity(TYPICAL_BYTES) + r#"{"jsonrpc":"2.0""#;
    if let Some(id) = id {
        frame += r#","id":"#;
        push_json(&mut frame, id)?;
    }
    Ok(frame)
}

fn call<P: Serialize + ?Sized>(mut frame: String, method: &str, params: &P) -> Result<String> {
    const MEMBER: &str = r#","params":"#;
    frame += r#","method":"#;
    push_string(&mut frame, method);
    let end_of_method = frame.len();
    frame += MEMBER;
    push_json(&mut frame, params)?;
    match frame.as_bytes().get(end_of_method + MEMBER.len()) {
        Some(b'{' | b'[') => {}
        Some(b'n') => frame.truncate(end_of_method),
        _ => return Err(Error::invalid_params("params must be an object or a list")),
    }
    Ok(frame + "}")
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;

    /// RPC-1, RPC-3, RPC-5
    #[test]
    fn frames_have_the_json_rpc_form() {
        let id = RequestId::from("a");
        assert_eq!(
            request(&id, "_m", &[1]).unwrap(),
            r#"{"jsonrpc":"2.0","id":"a","method":"_m","params":[1]}"#
        );
        assert_eq!(notification("_m", &()).unwrap(), r#"{"jsonrpc":"2.0","method":"_m"}"#);
        assert!(notification("_m", &7).is_err());
        assert_eq!(response(&id, &()), r#"{"jsonrpc":"2.0","id":"a","result":null}"#);
        assert_eq!(
            failure(&RequestId::Null, &Error::other("no")),
            r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"no"}}"#
        );
    }

    /// STDIO-2
    #[test]
    fn a_users_raw_value_cannot_break_the_line() {
        let pretty = RawValue::from_string("{\r\n}".into()).unwrap();
        assert!(!notification("_m", &pretty).unwrap().contains(['\r', '\n']));
    }
}
