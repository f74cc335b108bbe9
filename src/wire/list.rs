//! The four things that a server can list, and the words that the protocol has for each.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl List {
    pub const ALL: [List; 4] = [List::Tools, List::Prompts, List::Resources, List::Templates];
    /// Those with a notice of their own. Templates share that of resources.
    pub const ANNOUNCED: [List; 3] = [List::Tools, List::Prompts, List::Resources];

    pub fn from_method(method: &str) -> Option<List> {
        List::ALL.into_iter().find(|list| list.method() == method)
    }

    pub fn method(self) -> &'static str {
        ["tools/list", "prompts/list", "resources/list", "resources/templates/list"][self as usize]
    }

    /// The gated method by which an item of this list is used.
    pub fn use_method(self) -> &'static str {
        ["tools/call", "prompts/get", "resources/read", "resources/read"][self as usize]
    }

    /// The field of a result that holds the items.
    pub fn field(self) -> &'static str {
        ["tools", "prompts", "resources", "resourceTemplates"][self as usize]
    }

    /// The field of an item that tells it from the others.
    pub fn key(self) -> &'static str {
        ["name", "name", "uri", "uriTemplate"][self as usize]
    }

    pub fn capability(self) -> &'static str {
        ["tools", "prompts", "resources", "resources"][self as usize]
    }

    /// The notification that says that this list has changed.
    pub fn notice(self) -> String {
        format!("notifications/{}/list_changed", self.capability())
    }

    /// The field of a `subscriptions/listen` filter that asks for [`List::notice`].
    pub fn filter(self) -> String {
        format!("{}ListChanged", self.capability())
    }
}
