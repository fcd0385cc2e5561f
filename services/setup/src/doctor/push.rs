//! Checks a source whose rows applications publish.

use onefold_bus::{Queue, has_queue};
use onefold_legacy::inspect::Review;
use onefold_model::{Fault, PushSource, SecretUrl};

pub async fn review(source: &PushSource, brokers: &[SecretUrl]) -> Review {
    let (mut review, version) = (Review::default(), &source.origin.version_column);
    if source.origin.key.contains(version) {
        review.faults.push(Fault::setup(format!(
            "`version_column` names `{version}`, which is part of the key, so no row could ever change. \
             Name a column that rises with each change"
        )));
    }
    match is_awaited(source, brokers).await {
        Some(true) => {}
        Some(false) => review.warnings.push(
            "its queue is not made yet, so the broker keeps nothing that is published. \
             Start the agent or the transformer before the applications"
                .to_owned(),
        ),
        None => review.faults.push(Fault::setup("no broker can take its rows. Mend the broker's fault")),
    }
    review.warnings.push(
        "a pushed row cannot be read again, so no sweep makes up for one that was never published".to_owned(),
    );
    review
}

/// Whether the queue exists, according to the first node that answers.
async fn is_awaited(source: &PushSource, brokers: &[SecretUrl]) -> Option<bool> {
    for node in brokers {
        if let Ok(exists) = has_queue(node, &Queue::changes(&source.entity)).await {
            return Some(exists);
        }
    }
    None
}
