//! Against the emulator that `make test` starts, behind the proxy that enforces what it ignores.

use bytes::Bytes;
use outgate_model::connection::Secret;
use outgate_testkit::files::{FileStore, file, put};
use outgate_testkit::server;
use serde_json::{Value, json};

use super::*;
use crate::location::segment;

const PREFIX: &str = "pre fix/";

/// A new bucket, and a client that reads it without the connector.
struct Store {
    config: GcsConfig,
    bucket: Bucket,
    http: reqwest::Client,
}

fn config(bucket: &str) -> GcsConfig {
    #[expect(deprecated, reason = "ring is the provider that this workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let endpoint = Some(server("OUTGATE_TEST_GCS_STRICT_ENDPOINT"));
    GcsConfig { bucket: bucket.into(), prefix: Some(PREFIX.into()), endpoint, ..GcsConfig::default() }
}

impl Store {
    async fn new() -> Self {
        let config = config(&format!("test-{}", Rid::generate("bucket").locator()));
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let store = Self { bucket: Bucket::new(&config).unwrap(), config, http };
        let create = store.request(Method::POST, "storage/v1/b?project=test");
        create
            .json(&json!({ "name": store.config.bucket }))
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
        store
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}/{path}", self.config.endpoint.as_ref().unwrap()))
    }

    async fn get(&self, path: &str) -> reqwest::Response {
        self.request(Method::GET, path).send().await.unwrap().error_for_status().unwrap()
    }

    fn path(&self, key: &str) -> String {
        format!("{}/o/{}", self.config.bucket, segment(&format!("{PREFIX}{key}")))
    }
}

#[async_trait]
impl FileStore for Store {
    fn destination(&self) -> &dyn FileDestination {
        &self.bucket
    }

    async fn read(&self, key: &str) -> Bytes {
        self.get(&format!("storage/v1/b/{}?alt=media", self.path(key))).await.bytes().await.unwrap()
    }

    async fn write(&self, key: &str, bytes: &'static [u8]) {
        let request = self.request(Method::POST, &format!("upload/storage/v1/b/{}/o", self.config.bucket));
        let request = request.query(&[("uploadType", "media"), ("name", &format!("{PREFIX}{key}"))]);
        request
            .header("content-type", "text/plain")
            .body(bytes)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    }

    async fn keys(&self) -> Vec<String> {
        let page: Value =
            self.get(&format!("storage/v1/b/{}/o", self.config.bucket)).await.json().await.unwrap();
        let names = page["items"].as_array().into_iter().flatten().map(|item| item["name"].as_str().unwrap());
        names.map(|name| name.strip_prefix(PREFIX).unwrap().to_owned()).collect()
    }

    async fn unfinished(&self, key: &str) -> usize {
        self.get(&format!("unfinished/{}", self.path(key))).await.json().await.unwrap()
    }
}

outgate_testkit::file_conformance!(files, Store::new().await);
outgate_testkit::change_conformance!(changes, Store::new().await);

#[tokio::test]
async fn composing_and_a_new_storage_class_are_conditional_too() {
    outgate_testkit::changes::objects_are_composed_and_reclassed(&Store::new().await, "NEARLINE").await;
}

#[tokio::test]
async fn a_missing_bucket_is_named() {
    let store = Store { bucket: Bucket::new(&config("no-such-bucket")).unwrap(), ..Store::new().await };
    assert_eq!(store.bucket.check().await.unwrap_err().kind, ErrorKind::NotFound);
    assert_eq!(put(&store, &file("a", 1)).await.unwrap_err().kind, ErrorKind::NotFound);
}

#[test]
fn malformed_settings_are_refused_without_being_quoted() {
    let key = |text: &str| GcsConfig {
        service_account_key: Some(Secret::AsPlaintextValue(text.into())),
        ..config("b")
    };
    let refused = [
        config("gs://b"),
        config("../b"),
        GcsConfig { prefix: Some("../a".into()), ..config("b") },
        GcsConfig { endpoint: Some("http://id:hush@host".into()), ..config("b") },
        GcsConfig { endpoint: None, ..config("b") },
        key("hush"),
        key(r#"{"type": "external_account", "private_key": "hush", "client_email": "a"}"#),
    ];
    for error in refused.iter().map(|config| validate(config).unwrap_err()) {
        assert_eq!(error.kind, ErrorKind::InvalidConfiguration);
        assert!(!error.to_string().contains("hush"));
    }
}
