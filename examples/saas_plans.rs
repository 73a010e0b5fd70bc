//! Stacked limits and plans: each account has a limit by the second and by the hour, and all share
//! a global cap. A refused request is charged to none of them.

use tidegate::{Adjustable, KeyedLimiter, Limiter, Quota, Refusal, TokenBucket, all, quota};

struct Plan {
    per_second: Quota,
    per_hour: Quota,
}

const FREE: Plan = Plan {
    per_second: quota!("10/s"),
    per_hour: quota!("1000/h"),
};
const PRO: Plan = Plan {
    per_second: quota!("100/s"),
    per_hour: quota!("50_000/h"),
};

type Accounts = KeyedLimiter<u64, Adjustable<TokenBucket>>;

struct Api {
    by_second: Accounts,
    by_hour: Accounts,
    global: Limiter<TokenBucket>,
}

impl Api {
    fn serve(&self, account: u64, plan: &Plan) -> Result<(), Refusal> {
        let second = self.by_second.key(&account).under(plan.per_second);
        let hour = self.by_hour.key(&account).under(plan.per_hour);
        all((second, hour, &self.global)).check().to_result()
    }
}

fn main() {
    let accounts = |quota: Quota| KeyedLimiter::new(Adjustable::new(TokenBucket::new(quota)));
    let api = Api {
        by_second: accounts(FREE.per_second),
        by_hour: accounts(FREE.per_hour),
        global: Limiter::new(TokenBucket::new(quota!("10_000/s"))),
    };

    for (name, plan) in [("free", FREE), ("pro", PRO)] {
        let refusals: Vec<Refusal> = (0..200).filter_map(|_| api.serve(7, &plan).err()).collect();
        let left = api.by_hour.key(&7).under(plan.per_hour).peek(0).remaining();
        println!(
            "on {name}: served {} of 200, with {left} of {} left",
            200 - refusals.len(),
            plan.per_hour
        );
        if let Some(refusal) = refusals.last() {
            println!("  the last was {refusal}");
        }
    }
}
