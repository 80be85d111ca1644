//! The Rust client for Tercet: generated stubs, an API key interceptor and error details.

use tonic::metadata::{AsciiMetadataValue, errors::InvalidMetadataValue};
use tonic::{Request, Status, service::Interceptor};

/// Gives a [`Status`] its `get_details_error_info` and `get_details_bad_request`.
pub use tonic_types::StatusExt;

/// The messages and clients of `tercet.v1`.
pub mod v1 {
    tonic::include_proto!("tercet.v1");
}

/// Sends an API key with every call. The default sends none.
#[derive(Clone, Default)]
pub struct ApiKey(Option<AsciiMetadataValue>);

impl ApiKey {
    /// Fails if the key has characters that a header cannot hold.
    pub fn new(key: &str) -> Result<Self, InvalidMetadataValue> {
        let mut header: AsciiMetadataValue = format!("Bearer {key}").parse()?;
        header.set_sensitive(true);
        Ok(Self(Some(header)))
    }
}

impl Interceptor for ApiKey {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}
