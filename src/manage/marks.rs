//! Listing and clearing the ledger's marks. No management tool offers this.

use std::collections::BTreeSet;

use super::ConfigEditor;
use crate::gate::{History, LedgerError};
use crate::home::Home;
use crate::run::Ledger;
use crate::wire::Object;

/// Each tool whose result a caller was shown and an `after` waits for, with that caller.
pub fn marks(home: &Home) -> Result<BTreeSet<(String, String)>, LedgerError> {
    let of_caller = |(principal, history): (String, History)| {
        history.marks.into_values().map(move |mark| (mark.tool.id, principal.clone()))
    };
    Ok(Ledger { home }.read_all()?.into_iter().flat_map(of_caller).collect())
}

impl ConfigEditor<'_> {
    /// Forgets which results were shown in the home's project, or else in all. Returns to how many callers.
    pub fn forget(&self, is_for_all_projects: bool) -> Result<usize, LedgerError> {
        let mut callers = 0;
        Ledger { home: self.home }.update_each(is_for_all_projects, |_, history| {
            callers += usize::from(!history.marks.is_empty());
            history.marks.clear();
        })?;
        let project = (!is_for_all_projects).then(|| self.home.project_dir().to_string_lossy().into_owned());
        self.record("forget", Object::new().with_some("project", project));
        Ok(callers)
    }
}
