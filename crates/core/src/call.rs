//! Requests to the API server: a deadline on each, and errors sorted by what a caller can do about them.

use std::{error::Error, fmt::Debug, iter, time::Duration};

use kube::{
    Api,
    api::{DeleteParams, Preconditions},
};
use serde::de::DeserializeOwned;

/// Why a request to the API server failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    /// Validation, admission, a quota or RBAC said no, and will again. The message is for the user.
    #[error("{0}")]
    Refused(String),
    /// The object has changed or already exists: look again.
    #[error("{0}")]
    Conflict(String),
    /// The object, its namespace or its kind does not exist.
    #[error("{0}")]
    NotFound(String),
    /// There was no usable answer. A write may have happened all the same.
    #[error("{0}")]
    Transient(String),
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            // The outer layers name libraries; the innermost says "connection refused".
            let causes = iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
            let cause = causes.last().unwrap_or(&error);
            return Self::Transient(format!("no usable answer from the API server: {cause}"));
        };
        match status.code {
            400 | 403 | 413 | 422 => Self::Refused(status.message),
            // Server-side apply reports an object that breaks the schema, with a duplicate port say, as its own fault.
            500 if status.message.contains("failed to create typed patch object") => Self::Refused(status.message),
            404 => Self::NotFound(status.message),
            409 => Self::Conflict(status.message),
            code => Self::Transient(format!("the API server answered {code}: {}", status.message)),
        }
    }
}

/// Makes a request under a deadline of ten seconds. The client alone would wait for ever.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    call_within(Duration::from_secs(10), request).await
}

/// Deletes the object with this UID, and never a later one of the same name. With a `version`, it must also be
/// unchanged. One that has already gone counts as deleted.
pub async fn delete<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    name: &str,
    uid: String,
    version: Option<String>,
) -> Result<(), ApiError> {
    let conditions = Preconditions { uid: Some(uid), resource_version: version };
    match call(api.delete(name, &DeleteParams::default().preconditions(conditions))).await {
        Ok(_) | Err(ApiError::NotFound(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

pub(crate) async fn call_within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    match tokio::time::timeout(deadline, request).await {
        Ok(answer) => Ok(answer?),
        Err(_) => Err(ApiError::Transient(format!("the API server did not answer within {deadline:?}"))),
    }
}
