"""The wordings of `benchmarks.audit`, in two halves.

Tune the audit on the first half only, so that the second shows how it does on new prose.
"""

# For each form of statement, its wordings. `rose`, `rise` and `higher` stand for either direction.
Wordings = dict[str, tuple[str, ...]]

TUNING: Wordings = {
    "value": (
        "{who}'s {what} came to {value} in {when} [1].",
        "In {when}, {who} reported {what} of {value} [1].",
        "For {who}, {what} stood at {value} in {when} [1].",
        "- **{who}, {what} ({when}):** {value} [1]",
        "The {when} figure for {what} at {who} is {value} [1].",
    ),
    "pair": (
        "At {who}, {what} reached {value} in {when}, against {old} in {before} [1].",
        "{who}'s {what} went from {old} in {before} to {value} in {when} [1].",
        "{who} shows {what} of {old} and {value} for {before} and {when} respectively [1].",
    ),
    "change": (
        "{who}'s {what} {rose} {change} in {when}, to {value} [1].",
        "Between {before} and {when}, {what} at {who} {rose} by {change} [1].",
        "{who} had {what} of {value} in {when}, {change} {higher} than in {before} [1].",
        "At {who}, {what} moved from {old} to {value} in {when}, a {rise} of {change} [1].",
    ),
    "share": (
        "At {who}, {what} amounted to {value} of {other} in {when} [1][2].",
        "In {when}, {who}'s ratio of {what} to {other} was {value} [1][2].",
    ),
    "sum": (
        "Together, {what} and {other} at {who} came to {value} in {when} [1][2].",
        "{who}'s {what} plus {other} totalled {value} in {when} [1][2].",
    ),
    "fact": ("{who}'s {what} is {value} [1].", "For {who}, the {what} comes to {value} [1]."),
    "rose": ("rose", "grew", "increased", "climbed"),
    "fell": ("fell", "declined", "dropped", "decreased"),
    "rise": ("rise", "gain"),
    "fall": ("fall", "decline"),
    "higher": ("higher", "more"),
    "lower": ("lower", "less"),
    "about": ("", "about ", "roughly "),
    "change heading": ("Change", "Growth"),
}

HELD_OUT: Wordings = {
    "value": (
        "{who} put {what} for {when} at {value} [1].",
        "At {value}, {what} in {when} is worth noting for {who} [1].",
        "Turning to {who}: {when} saw {what} of {value} [1].",
        "According to the {who} document, {what} totalled {value} ({when}) [1].",
        "{value} is what {who} lists as {what} for {when} [1].",
        "Looking at {when} alone, {who} recorded {value} under {what} [1].",
    ),
    "pair": (
        "Having been {old} in {before}, {what} at {who} ended {when} at {value} [1].",
        "{who} gives {value} for {what} in {when} ({before}: {old}) [1].",
        "For {what}, {who} lists {value} in {when} versus {old} in {before} [1].",
        "In {before} {who} had {what} of {old}; by {when} the figure was {value} [1].",
    ),
    "change": (
        "Compared with {before}, {who}'s {what} {rose} {change} in {when} [1].",
        "{when} brought a {change} {rise} in {what} at {who}, to {value} [1].",
        "At {value}, {who}'s {what} for {when} ended {change} {higher} the {before} level [1].",
        "{who} saw {what} of {old} in {before}, which then {rose} by {change} in {when} [1].",
    ),
    "share": (
        "Measured against {other}, {what} at {who} works out at {value} for {when} [1][2].",
        "{who}'s {what} equalled {value} of its {other} in {when} [1][2].",
    ),
    "sum": (
        "Adding {what} to {other} gives {who} {value} for {when} [1][2].",
        "In {when}, {who} had a combined {value} in {what} and {other} [1][2].",
    ),
    "fact": ("{who} puts the {what} at {value} [1].", "A {what} of {value} applies to {who} [1]."),
    "rose": ("went up", "advanced", "jumped", "expanded"),
    "fell": ("went down", "slid", "shrank", "contracted"),
    "rise": ("jump", "step up"),
    "fall": ("drop", "reduction"),
    "higher": ("above",),
    "lower": ("below",),
    "about": ("", "around ", "approximately ", "some "),
    "change heading": ("% change", "Difference"),
}
