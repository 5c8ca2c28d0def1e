//! What librdkafka reports, and what it means for a job.

use outgate_connector::{ConnectorError, ErrorKind};
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};

/// A sign-in that the network broke off has the code of one that was refused. Only its text differs.
const CUT_OFF: [&str; 4] = ["Disconnected", "Broker transport failure", "Timed out", "Local: SSL error"];

/// Keeps what a client reports outside of any call.
#[derive(Default)]
pub(crate) struct Faults {
    /// The last failure to connect, which says more than the timeout that follows it.
    pub connection: Mutex<Option<ConnectorError>>,
    /// The first record that was not delivered.
    pub delivery: Mutex<Option<KafkaError>>,
}

impl ClientContext for Faults {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, message, "librdkafka");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown) | None => {}
            Some(code) => *self.connection.lock() = Some(worded(code, reason)),
        }
    }
}

impl ConsumerContext for Faults {}

impl ProducerContext for Faults {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.delivery.lock().get_or_insert_with(|| error.clone());
        }
    }
}

pub(crate) fn explain(error: KafkaError) -> ConnectorError {
    let unusable = |why: &str| {
        ConnectorError::new(ErrorKind::InvalidConfiguration, format!("Kafka's client cannot start: {why}."))
    };
    match &error {
        // This error's own text quotes the value, which may be a secret.
        KafkaError::ClientConfig(_, _, setting, _) => unusable(&format!("{setting} is not valid")),
        KafkaError::ClientCreation(why) => unusable(why),
        KafkaError::Nul(_) => unusable("a setting has a NUL character"),
        KafkaError::Transaction(cause) => worded(cause.code(), &cause.string()),
        KafkaError::AdminOp(code) => explain_code(*code),
        _ => explain_code(error.rdkafka_error_code().unwrap_or(Code::Unknown)),
    }
}

pub(crate) fn explain_code(code: Code) -> ConnectorError {
    worded(code, &code.to_string())
}

/// Whatever is not known to last is tried again with a new producer, which is always safe.
fn worded(code: Code, reason: &str) -> ConnectorError {
    let error = |kind| ConnectorError::new(kind, format!("Kafka: {}.", reason.trim_end_matches('.')));
    match code {
        Code::Authentication | Code::SaslAuthenticationFailed | Code::UnsupportedSASLMechanism
            if !CUT_OFF.iter().any(|sign| reason.contains(sign)) =>
        {
            error(ErrorKind::SignInRefused)
        }
        // A handshake that was merely cut off has the same code.
        Code::SSL if reason.contains("certificate") => error(ErrorKind::InvalidConfiguration)
            .with_remedy("Check the certificates under tls, and that the broker's names its host."),
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed
        | Code::ClusterAuthorizationFailed => error(ErrorKind::PermissionDenied).with_remedy(
            "Give the account Write and Read on the topic, and Read on groups and Write on transactional ids that \
             start with `outgate-`.",
        ),
        Code::UnknownTopic => error(ErrorKind::NotFound),
        Code::UnsupportedFeature | Code::UnsupportedVersion | Code::UnsupportedForMessageFormat => {
            error(ErrorKind::Refused)
                .with_remedy("If the broker has no transactions, set delivery to AT_LEAST_ONCE.")
        }
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => error(ErrorKind::Refused).with_remedy(
            "Raise the topic's max.message.bytes, or let the account describe the topic's configuration, so that \
             Outgate knows the limit. Then start the export again.",
        ),
        // The second is what the other records of a refused batch get.
        Code::InvalidRecord | Code::InvalidDifferentRecord => error(ErrorKind::Refused)
            .with_remedy("If the topic is compacted, every record needs a key: set keyField."),
        Code::InvalidTopic | Code::InvalidTransactionTimeout | Code::OffsetMetadataTooLarge | Code::PolicyViolation => {
            error(ErrorKind::Refused)
        }
        _ => error(ErrorKind::Unreachable),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_brokers_own_no_is_a_refused_sign_in() {
        let cases = [
            ("Local: Broker transport failure", ErrorKind::Unreachable),
            ("Local: Timed out", ErrorKind::Unreachable),
            ("Local: Timed out in queue", ErrorKind::Unreachable),
            ("Broker: Unsupported SASL mechanism", ErrorKind::SignInRefused),
        ];
        for (cause, kind) in cases {
            let reason =
                format!("SASL PLAIN mechanism handshake failed: {cause}: broker's supported mechanisms: ");
            assert_eq!(worded(Code::Authentication, &reason).kind, kind, "{cause}");
        }
    }

    #[test]
    fn committing_offsets_needs_read_on_the_topic() {
        assert!(explain_code(Code::TopicAuthorizationFailed).remedy().contains("Read on the topic"));
    }
}
