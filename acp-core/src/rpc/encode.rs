//! Writing frames. The id comes early, so that a peer can find it in a frame that it must refuse.

use acp_types::RequestId;
use serde::Serialize;

use crate::error::{Error, Result};

/// Room for a typical small frame, so that it takes one allocation.
const TYPICAL_BYTES: usize = 256;

/// A request. Params that serialize to `null` are left out.
pub fn request<P: Serialize + ?Sized>(id: &RequestId, method: &str, params: &P) -> Result<String> {
    let mut frame = open(Some(id))?;
    call(&mut frame, method, params)?;
    close(frame)
}

/// A notification. Params that serialize to `null` are left out.
pub fn notification<P: Serialize + ?Sized>(method: &str, params: &P) -> Result<String> {
    let mut frame = open(None)?;
    call(&mut frame, method, params)?;
    close(frame)
}

/// The response to `id`. A result that cannot be serialized is answered as that failure.
pub fn response<T: Serialize + ?Sized>(id: &RequestId, result: &T) -> String {
    reply(id, br#","result":"#, result).unwrap_or_else(|error| failure(id, &error))
}

/// The error response to `id`.
pub fn failure(id: &RequestId, error: &Error) -> String {
    reply(id, br#","error":"#, &error.to_wire()).expect("ids and errors always serialize")
}

fn reply<T: Serialize + ?Sized>(id: &RequestId, member: &[u8], body: &T) -> Result<String> {
    let mut frame = open(Some(id))?;
    frame.extend_from_slice(member);
    append(&mut frame, body)?;
    close(frame)
}

fn open(id: Option<&RequestId>) -> Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(TYPICAL_BYTES);
    frame.extend_from_slice(br#"{"jsonrpc":"2.0""#);
    if let Some(id) = id {
        frame.extend_from_slice(br#","id":"#);
        append(&mut frame, id)?;
    }
    Ok(frame)
}

fn call<P: Serialize + ?Sized>(frame: &mut Vec<u8>, method: &str, params: &P) -> Result<()> {
    const MEMBER: &[u8] = br#","params":"#;
    frame.extend_from_slice(br#","method":"#);
    append(frame, method)?;
    let end_of_method = frame.len();
    frame.extend_from_slice(MEMBER);
    append(frame, params)?;
    match frame.get(end_of_method + MEMBER.len()) {
        Some(b'{' | b'[') => {}
        Some(b'n') => frame.truncate(end_of_method),
        _ => return Err(Error::invalid_params("params must be an object or a list")),
    }
    Ok(())
}

fn close(mut frame: Vec<u8>) -> Result<String> {
    frame.push(b'}');
    String::from_utf8(frame).map(super::tolerance::one_line).map_err(Error::other)
}

fn append<T: Serialize + ?Sized>(frame: &mut Vec<u8>, value: &T) -> Result<()> {
    Ok(serde_json::to_writer(frame, value)?)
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
