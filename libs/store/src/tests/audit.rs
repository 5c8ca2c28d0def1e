use outgate_model::audit::{Category, ChainedEvent, Event, GENESIS_HASH, Outcome};
use sha2::{Digest, Sha256};

use super::*;
use crate::{AuditQuery, StoreError};

fn event() -> Event {
    Event::new("test", Category::DataExport)
}

#[test]
fn the_chain_has_no_gap_or_fork_when_writers_race_and_roll_back() {
    on_both_databases(|open| {
        let write = |store: Store| {
            std::thread::spawn(move || {
                for _ in 0..10 {
                    store.write(|db| db.audit(event().with("text", "ä\u{0}\n"))).unwrap();
                    let undone = store
                        .write(|db| db.audit(event()).and(Err::<(), _>(StoreError::Damaged("no".into()))));
                    assert!(undone.is_err());
                }
            })
        };
        [open(), open(), open()].map(write).into_iter().for_each(|writer| writer.join().unwrap());

        let store = open();
        let (lines, mut hash) = (
            store.read(|db| db.audit_lines(&AuditQuery::default(), None, 100)).unwrap(),
            GENESIS_HASH.to_owned(),
        );
        for ((_, line), sequence) in lines.iter().zip(1..) {
            let chained: ChainedEvent = serde_json::from_str(line).unwrap();
            assert_eq!((chained.sequence, chained.previous_hash), (sequence, hash));
            hash = hex::encode(Sha256::digest(line));
        }
        assert_eq!(store.read(|db| db.audit_head()).unwrap(), (30, hash));
    });
}

#[test]
fn filters_narrow_each_other() {
    on_both(|db| {
        db.audit(event().by(&"one".into(), "one").on(&"data"))?;
        db.audit(event().by(&"two".into(), "two").on(&"data").result(Outcome::Denied))?;
        db.audit(event().by(&"two".into(), "two").also(Category::DataLoad))?;
        let (now, all) = (db.now()?, AuditQuery::default);
        let mut found = |query| {
            db.audit_lines(&query, None, 10).unwrap().into_iter().map(|line| line.0).collect::<Vec<_>>()
        };
        assert_eq!(found(AuditQuery { user: Some("two".into()), newest_first: true, ..all() }), [3, 2]);
        assert_eq!(
            found(AuditQuery { user: Some("two".into()), resource: Some("data".into()), ..all() }),
            [2]
        );
        assert_eq!(found(AuditQuery { category: Some(Category::DataLoad), ..all() }), [3]);
        assert_eq!(
            found(AuditQuery { result: Some(Outcome::Success), start_time: Some(now), ..all() }),
            [1, 3]
        );
        assert!(found(AuditQuery { end_time: Some(now), ..all() }).is_empty());
        Ok(())
    });
}

#[test]
fn a_search_agrees_with_a_scan_though_the_clock_steps_back() {
    on_both(|db| {
        let start = db.now()?;
        let at = |seconds: i64| start + chrono::TimeDelta::seconds(seconds);
        let time_of = |number: i64| at(if number % 400 > 390 { number - 300 } else { number });
        let has = |number: i64| [number % 2 == 0, number % 3 != 0, number % 101 == 0];
        for number in 1..=1300 {
            let [by_one, is_denied, is_rare] = has(number);
            let mut event = event().by(&if by_one { "one" } else { "two" }.into(), "user");
            event.resources.extend(is_rare.then(|| "rare".to_owned()));
            db.now = Some(time_of(number));
            db.audit(if is_denied { event.result(Outcome::Denied) } else { event })?;
        }
        for (choice, (from, to)) in
            (0..16).flat_map(|it| [(0, 2000), (95, 100), (450, 1150)].map(|span| (it, span)))
        {
            let [by_one, is_denied, is_rare, newest_first] = [1, 2, 4, 8].map(|bit| choice & bit != 0);
            let query = AuditQuery {
                user: by_one.then(|| "one".into()),
                result: is_denied.then_some(Outcome::Denied),
                resource: is_rare.then(|| "rare".into()),
                category: by_one.then_some(Category::DataExport),
                start_time: Some(at(from)),
                end_time: Some(at(to)),
                newest_first,
            };
            let matches = |number: &i64| {
                let is_tagged =
                    has(*number).into_iter().zip([by_one, is_denied, is_rare]).all(|(is, must)| is || !must);
                is_tagged && (at(from)..at(to)).contains(&time_of(*number))
            };
            let (mut expected, mut found): (Vec<_>, Vec<_>) = ((1..=1300).filter(matches).collect(), vec![]);
            if newest_first {
                expected.reverse();
            }
            while let page @ [_, ..] = &db.audit_lines(&query, found.last().copied(), 600)?[..] {
                found.extend(page.iter().map(|line| line.0));
            }
            assert_eq!(found, expected, "{query:?}");
        }
        Ok(())
    });
}
