//! The masking of what a client sends (RFC 6455, section 5.3).

/// Masks or unmasks `bytes`, and turns `key` so that it fits the bytes that follow them.
pub(super) fn apply_mask(bytes: &mut [u8], key: &mut [u8; 4]) {
    let wide_key = u128::from_ne_bytes(std::array::from_fn(|at| key[at % 4]));
    let (words, rest) = bytes.as_chunks_mut();
    for word in words {
        *word = (u128::from_ne_bytes(*word) ^ wide_key).to_ne_bytes();
    }
    for (at, byte) in rest.iter_mut().enumerate() {
        *byte ^= key[at % 4];
    }
    key.rotate_left(rest.len() % 4);
}
