use std::time::Duration;

use outgate_model::build::{Build, Job, JobStatus, Step};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn queue(db: &mut Db<'_>, flow: Option<&str>, targets: &[&str]) -> Result<Vec<Job>> {
    let (rid, created_time) = (Rid::generate("build"), db.now()?);
    let build = Build {
        rid,
        created_by: "user".into(),
        created_time,
        schedule_rid: None,
        options: Default::default(),
    };
    let step = |target: &&str| Step {
        task: Default::default(),
        target_rid: (*target).into(),
        flow_rid: flow.map(Rid::from),
        continuous: false,
    };
    db.add_build(&build, &targets.iter().map(step).collect::<Vec<_>>())
}

fn take(db: &mut Db<'_>, lease: Duration) -> Result<Option<Job>> {
    db.next_job(true)?.map(|job| db.lease_job(job, "worker", lease)).transpose()
}

#[test]
fn a_target_runs_one_job_at_a_time_and_a_flow_runs_in_order() {
    on_both(|db| {
        let flow = queue(db, Some("flow"), &["query", "export"])?;
        let others = queue(db, None, &["export", "other"])?;
        assert_eq!(db.next_job(false)?, None);
        let first = take(db, HOUR)?.unwrap();
        assert_eq!(first.rid, flow[0].rid);
        assert_eq!(take(db, HOUR)?.unwrap().rid, others[1].rid);
        assert_eq!(take(db, HOUR)?, None);
        db.save_job(&Job { status: JobStatus::Succeeded, ..first })?;
        assert_eq!(take(db, HOUR)?.unwrap().rid, flow[1].rid);
        assert_eq!(take(db, HOUR)?, None);
        Ok(())
    });
}

#[test]
fn a_job_whose_lease_ran_out_is_taken_over_under_a_higher_fence() {
    on_both(|db| {
        queue(db, None, &["export"])?;
        let (lost, taken) = (take(db, Duration::ZERO)?.unwrap(), take(db, HOUR)?.unwrap());
        assert_eq!((lost.fence, taken.fence, taken.takeovers, taken.record.attempts.len()), (1, 2, 1, 2));
        Ok(())
    });
}

#[test]
fn of_workers_that_race_each_job_goes_to_one() {
    on_both_databases(|open| {
        let targets: Vec<_> = (0..20).map(|number| format!("{number:02}")).collect();
        open().write(|db| queue(db, None, &targets.iter().map(String::as_str).collect::<Vec<_>>())).unwrap();
        let work = |store: Store| {
            std::thread::spawn(move || {
                Vec::from_iter(std::iter::from_fn(|| store.write(|db| take(db, HOUR)).unwrap()))
            })
        };
        let workers = [open(), open(), open()].map(work);
        let jobs = workers.into_iter().flat_map(|worker| worker.join().unwrap());
        let mut taken: Vec<_> = jobs.map(|job| job.target_rid.to_string()).collect();
        taken.sort();
        assert_eq!(taken, targets);
    });
}
