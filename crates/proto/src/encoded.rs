//! Messages that a server sends, or takes in, as they stand.

use bytes::{Buf, BufMut, Bytes};
use prost::DecodeError;
use prost::encoding::{DecodeContext, WireType, skip_field};

/// The bytes of a protobuf message.
#[derive(Clone, Debug, Default)]
pub struct Raw<B>(pub B);

/// A response. Caches hold answers encoded, so that a hit is close to a copy.
pub type Encoded = Raw<Vec<u8>>;
/// A request, which its handler decodes piece by piece.
pub type Undecoded = Raw<Bytes>;

impl<B: AsRef<[u8]> + From<Bytes> + Default + Send + Sync> prost::Message for Raw<B> {
    fn encode_raw(&self, out: &mut impl BufMut) {
        out.put_slice(self.0.as_ref());
    }

    fn merge(&mut self, mut input: impl Buf) -> Result<(), DecodeError> {
        self.0 = input.copy_to_bytes(input.remaining()).into();
        Ok(())
    }

    /// Only `merge` would call this, and no message has one of these as a field.
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        input: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        skip_field(wire_type, tag, input, context)
    }

    fn encoded_len(&self) -> usize {
        self.0.as_ref().len()
    }

    fn clear(&mut self) {
        self.0 = B::default();
    }
}
