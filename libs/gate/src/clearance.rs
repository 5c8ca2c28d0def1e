use outgate_model::DateTime;
use outgate_model::decision::Decision;
use outgate_model::ids::Rid;
use outgate_model::people::Subject;

use crate::{Action, ExportFacts, Gate};

/// Proof that what one export delivered may be removed. An officer's recall has one, and so has every
/// [`Clearance`]. It lets nothing out.
#[derive(Debug)]
#[must_use]
pub struct Warrant {
    export: Rid,
}

impl Warrant {
    pub fn export(&self) -> &Rid {
        &self.export
    }
}

/// Proof that one export may send one pinned view to one revision of a connection. Only the gate makes it,
/// and only once its decision is in the audit chain. It lapses when the policy epoch moves on.
///
/// No other crate can build one:
///
/// ```compile_fail,E0451
/// fn forge(terms: outgate_gate::Clearance) -> outgate_gate::Clearance {
///     outgate_gate::Clearance { policy_epoch: 0, ..terms }
/// }
/// ```
///
/// or conjure one:
///
/// ```compile_fail,E0277
/// let forged: outgate_gate::Clearance = Default::default();
/// ```
///
/// though any can name the type and hold one:
///
/// ```
/// fn keep(terms: outgate_gate::Clearance) -> outgate_gate::Clearance {
///     terms
/// }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Clearance {
    decision: Decision,
    warrant: Warrant,
    connection_revision: i64,
    policy_epoch: i64,
}

impl Clearance {
    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    pub fn connection_revision(&self) -> i64 {
        self.connection_revision
    }

    /// Whether nothing that the decision rested on has changed or expired.
    pub fn is_current(&self, policy_epoch: i64, now: DateTime) -> bool {
        policy_epoch == self.policy_epoch
            && self.decision.approvals.iter().all(|approval| approval.holds_at(now))
    }
}

impl std::ops::Deref for Clearance {
    type Target = Warrant;

    fn deref(&self) -> &Warrant {
        &self.warrant
    }
}

/// Where decisions are kept. The store implements it with the audit chain.
pub trait DecisionLog {
    type Error;

    /// `job` is the job that the decision was taken for.
    fn record(&mut self, job: &Rid, facts: &ExportFacts, decision: &Decision) -> Result<(), Self::Error>;

    fn record_recall(
        &mut self,
        job: &Rid,
        export: &Rid,
        user: &Subject,
        is_allowed: bool,
    ) -> Result<(), Self::Error>;
}

#[derive(Debug)]
#[must_use]
pub enum Verdict {
    Cleared(Clearance),
    Denied(Decision),
}

impl Gate {
    /// Gives a warrant only to an officer, and only once that is recorded.
    pub fn warrant<L: DecisionLog>(
        &self,
        job: &Rid,
        export: &Rid,
        user: &Subject,
        log: &mut L,
    ) -> Result<Option<Warrant>, L::Error> {
        let is_allowed = self.permits(&user.enrollment_roles, Action::Approve);
        log.record_recall(job, export, user, is_allowed)?;
        Ok(is_allowed.then(|| Warrant { export: export.clone() }))
    }

    /// Decides, records the decision, and only then gives a clearance.
    pub fn clear<L: DecisionLog>(
        &self,
        job: &Rid,
        facts: &ExportFacts,
        log: &mut L,
    ) -> Result<Verdict, L::Error> {
        let decision = self.decide_export(facts);
        log.record(job, facts, &decision)?;
        Ok(if decision.allowed {
            Verdict::Cleared(Clearance {
                decision,
                warrant: Warrant { export: facts.export.clone() },
                connection_revision: facts.connection_revision,
                policy_epoch: facts.policy_epoch,
            })
        } else {
            Verdict::Denied(decision)
        })
    }
}
