//! Against the S3 server that `make test` starts.

mod faults;

use aws_sdk_s3::Client;
use aws_sdk_s3::config::ResponseChecksumValidation::WhenRequired;
use aws_sdk_s3::primitives::ByteStream;
use bytes::Bytes;
use outgate_model::connection::{S3Authentication, Secret};
use outgate_testkit::files::{FileStore, contents, file, put};
use outgate_testkit::server;

use super::*;

const PREFIX: &str = "pre fix/";
const SMALLEST_PARTS: Parts = Parts { cutoff: 5 << 20, least_size: 5 << 20 };

/// A new bucket, and a client that reads it without the connector's code for keys and bodies.
struct Store {
    config: S3Config,
    bucket: Bucket,
    reader: Client,
}

/// The emulator checks no signature or checksum, and `make test` says so when it starts it.
fn is_emulated() -> bool {
    std::env::var_os("OUTGATE_TEST_S3_EMULATOR").is_some()
}

fn access_key(secret: &str) -> Option<S3Authentication> {
    Some(S3Authentication::AwsAccessKey {
        access_key_id: server("OUTGATE_TEST_S3_ACCESS_KEY"),
        secret_access_key: Secret::AsPlaintextValue(secret.into()),
    })
}

impl Store {
    async fn new(send_checksums: bool, parts: Parts) -> Self {
        let config = S3Config {
            bucket_url: format!("s3://test-{}/{PREFIX}", Rid::generate("bucket").locator()),
            s3_endpoint: Some(server("OUTGATE_TEST_S3_ENDPOINT")),
            region: None,
            authentication_mode: access_key(&server("OUTGATE_TEST_S3_SECRET_KEY")),
            send_checksums: Some(send_checksums),
        };
        let bucket = Bucket::new(&config, parts).await.unwrap();
        // The tests compare the bytes. The emulator reports a wrong checksum for an object that came in parts.
        let settings = bucket.clients.bulk.config().to_builder();
        let reader = Client::from_conf(settings.response_checksum_validation(WhenRequired).build());
        reader.create_bucket().bucket(bucket.name()).send().await.unwrap();
        Self { config, bucket, reader }
    }

    /// The same bucket, through a changed connection.
    async fn through(&self, change: impl FnOnce(&mut S3Config)) -> Self {
        let mut config = self.config.clone();
        change(&mut config);
        let bucket = Bucket::new(&config, self.bucket.parts).await.unwrap();
        Self { config, bucket, reader: self.reader.clone() }
    }
}

#[async_trait]
impl FileStore for Store {
    fn destination(&self) -> &dyn FileDestination {
        &self.bucket
    }

    async fn read(&self, key: &str) -> Bytes {
        let request = self.reader.get_object().bucket(self.bucket.name()).key(format!("{PREFIX}{key}"));
        request.send().await.unwrap().body.collect().await.unwrap().into_bytes()
    }

    async fn write(&self, key: &str, bytes: &'static [u8]) {
        let request = self.reader.put_object().bucket(self.bucket.name()).key(format!("{PREFIX}{key}"));
        request.body(ByteStream::from_static(bytes)).send().await.unwrap();
    }

    async fn keys(&self) -> Vec<String> {
        let listed = self.reader.list_objects_v2().bucket(self.bucket.name()).send().await.unwrap();
        listed
            .contents()
            .iter()
            .map(|object| object.key().unwrap().strip_prefix(PREFIX).unwrap().into())
            .collect()
    }

    async fn unfinished(&self, key: &str) -> usize {
        let request = self.reader.list_multipart_uploads().bucket(self.bucket.name());
        request.prefix(format!("{PREFIX}{key}")).send().await.unwrap().uploads().len()
    }
}

outgate_testkit::file_conformance!(with_checksums, Store::new(true, SMALLEST_PARTS).await);
outgate_testkit::file_conformance!(without_checksums, Store::new(false, SMALLEST_PARTS).await);
outgate_testkit::change_conformance!(changes, Store::new(true, SMALLEST_PARTS).await);

#[tokio::test]
async fn a_file_past_the_default_cutoff_goes_in_parts() {
    let store = Store::new(true, Parts::DEFAULT).await;
    let size = (200 << 20) + 1;
    assert!(put(&store, &file("a", size)).await.unwrap().version.ends_with("-7\""));
    assert!(store.read("a").await == contents("a", size));
}

#[tokio::test]
async fn an_endpoint_can_be_a_name() {
    let store = Store::new(true, Parts::DEFAULT).await;
    let by_name = server("OUTGATE_TEST_S3_ENDPOINT").replace("127.0.0.1", "localhost");
    put(&store.through(|config| config.s3_endpoint = Some(by_name)).await, &file("a", 1)).await.unwrap();
    assert_eq!(store.keys().await, ["a"]);
}

/// Asserts that checking, and putting a file in each of the three ways, all fail alike.
async fn assert_fails(store: &Store, kind: ErrorKind) {
    let mut errors = vec![store.bucket.check().await.unwrap_err()];
    for size in [1, 4 << 20, 6 << 20] {
        errors.push(put(store, &file("a", size)).await.unwrap_err());
    }
    assert!(errors.iter().all(|error| error.kind == kind), "{errors:#?}");
}

#[tokio::test]
async fn a_missing_bucket_is_named() {
    let store = Store::new(true, SMALLEST_PARTS).await;
    let missing = store.through(|config| config.bucket_url = "s3://outgate-no-such-bucket".into()).await;
    assert_fails(&missing, ErrorKind::NotFound).await;
}

#[tokio::test]
async fn wrong_credentials_are_told_from_missing_permissions() {
    let store = Store::new(true, SMALLEST_PARTS).await;
    let wrong = store.through(|config| config.authentication_mode = access_key("wrong")).await;
    if is_emulated() {
        return wrong.bucket.check().await.unwrap();
    }
    assert_fails(&wrong, ErrorKind::SignInRefused).await;
    assert_eq!(wrong.bucket.stat("a").await.unwrap_err().kind, ErrorKind::SignInRefused);
    let anonymous = store.through(|config| config.authentication_mode = None).await;
    assert_fails(&anonymous, ErrorKind::PermissionDenied).await;
}
