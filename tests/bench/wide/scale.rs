//! Many tools and many upstreams.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Figure, Sample, ensure};
use crate::gateways::{Front, Gateway};
use crate::process::{Process, in_scratch_home, on_fresh};
use crate::timing::lone_call;
use crate::{Result, median, upstream};

const TOOLS: usize = 10_000;
const UPSTREAMS: usize = 70;
const LAUNCHES: usize = 7;
const TOOLS_AN_UPSTREAM: usize = 8;
/// Where the upstream `many` reads its tools.
pub const LIST: &str = "many.json";
const TIME_TO_START: Duration = Duration::from_millis(300);

const VERBS: &str = "archive approve compare count encrypt export label lock merge move print publish rename \
                     restore share sign sort split translate validate";
const PLACES: &str = "bank clinic factory farm garage harbour hotel kitchen library mine museum office orchard \
                      school stadium studio theatre tower warehouse zoo";
const THINGS: &str = "badge budget calendar contract coupon diagram invoice ledger licence map memo menu parcel \
                      permit photo playlist poster receipt recipe roster schedule survey ticket timesheet voucher";

/// One of 10,000 made-up tools, each of whose words it shares with hundreds of others.
pub struct Sketch {
    name: String,
    /// What someone who wants it would search for.
    wish: String,
}

impl Sketch {
    pub fn new(number: usize) -> Sketch {
        let word = |words: &'static str, at| words.split(' ').cycle().nth(at).unwrap_or_default();
        let (verb, place, thing) =
            (word(VERBS, number % 20), word(PLACES, number / 20 % 20), word(THINGS, number / 400));
        Sketch { name: format!("{verb}_{place}_{thing}"), wish: format!("{verb} a {thing} of the {place}") }
    }

    pub fn id(&self) -> String {
        format!("many_{}", self.name)
    }

    pub fn definition(&self) -> Value {
        let description =
            format!("Use this to {}. It returns the new state, or the cause of a failure.", self.wish);
        upstream::tool(&self.name, &description, "id", "string")
    }
}

fn crowded() -> Result<Gateway> {
    let upstreams = [upstream::entry("bench", &[])?, upstream::entry("many", &["--tools", LIST])?];
    let tools = (0..TOOLS).map(|number| Sketch::new(number).definition());
    Ok(Gateway::ours(Front::Stdio).with_upstreams(upstreams).with(LIST, tools.collect()))
}

pub fn search() -> Sample {
    on_fresh(&crowded()?, |mut client, _, _| {
        let mut number = 0;
        let mut search = || {
            number = (number + 7919) % TOOLS;
            let sketch = Sketch::new(number);
            let found = client.search(&sketch.wish)?;
            ensure(found.has(&sketch.id()), "a search missed its tool").map(|()| found.time)
        };
        Ok(vec![
            Figure::time("the first, with no cached catalog", search()?.as_secs_f64()),
            Figure::time("a later one", lone_call(search)?).at_most(2e-3),
        ])
    })
}

pub fn upstreams() -> Sample {
    Ok(vec![
        Figure::time("starting them all", first_search(false)?).at_most(30e-3),
        Figure::time("lazy", first_search(true)?).at_most(30e-3),
    ])
}

fn first_search(is_lazy: bool) -> Result<f64> {
    let (mut gateway, mut entries) = (Gateway::ours(Front::Stdio), Vec::new());
    for server in 0..UPSTREAMS {
        let (file, first) = (format!("lists/{server}.json"), server * TOOLS_AN_UPSTREAM);
        let tools = (first..first + TOOLS_AN_UPSTREAM).map(|number| Sketch::new(number).definition());
        gateway = gateway.with(&file, tools.collect());
        let mut entry = upstream::entry(&format!("server{server}"), &["--tools", &file])?;
        entry["lazy"] = json!(is_lazy);
        entries.push(entry);
    }
    let gateway = gateway.with_upstreams(entries);
    let last = Sketch::new(UPSTREAMS * TOOLS_AN_UPSTREAM - 1);
    in_scratch_home(|home| {
        let launch = || -> Result<f64> {
            let mut process = Process::start(&gateway, home)?;
            let mut client = process.connect()?;
            let (found, time) = (client.search(&last.wish)?, process.started.elapsed());
            ensure(found.has(&format!("server{}_{}", UPSTREAMS - 1, last.name)), "a search missed its tool")?;
            // The upstreams finish starting, and their catalogs are cached, before the next launch.
            thread::sleep(TIME_TO_START);
            Ok(time.as_secs_f64())
        };
        launch()?;
        Ok(median(&(0..LAUNCHES).map(|_| launch()).collect::<Result<Vec<_>>>()?))
    })
}
