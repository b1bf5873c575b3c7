//! tau-bench's results. `reward` measures task success, so it is not a label.

use super::{Corrections, Fields, Format, field, joined_id, set_default};
use crate::{Transcript, input::dialect::request};

pub(super) const FORMAT: Format =
    Format::new("tau-bench", |record| record.get("traj").is_some(), take);

fn take(fields: &mut Fields, corrections: &Corrections) -> Result<Transcript, String> {
    set_default(fields, "id", joined_id(["task_id", "trial"].map(|key| field(fields, key))));
    request::take(fields, "traj", corrections)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::input::testing::*;

    #[test]
    fn each_trial_has_its_own_id_and_no_label() {
        let trial = json!({"task_id": 4, "trial": 1, "reward": 0.0, "traj": [{"role": "user", "content": "Hi"}]});
        let expected = json!({"id": "4/1", "meta": {"task_id": 4, "trial": 1, "reward": 0.0}});
        assert_eq!(annotations(trial.clone()), expected);
        assert_eq!(outline(trial), ["user: Hi"]);
    }
}
