"""What differs between runs, GPUs and toolkits, and what takes its place on both sides of a comparison.

Each row is a regular expression and its replacement. They apply in order, to each output's whole text.
"""

MASKS = {
    r'(?s)\A<div class="wb-static.*': "[workbench HTML]",
    r"(?s)\AKernel Workbench's environment\n.*": "[workbench environment]",
    # The inspector's panes
    r"(?s)(\A|\n)--- (Source|PTX|SASS|Control flow|Instruction mix|Occupancy|Symbols|Sections) of .*": r"\1[\2]",
    # Summaries
    r"(?m)^Built for sm_\w+ \((?!the source needs it).*?\),": "Built for [the default target],",
    r"(?m)^Loaded for sm_\w+ \(.*?\),": "Loaded for [the default target],",
    r"(?m)^(Built for .*), (from the cache|by \w+ in [\d.]+ m?s(, because [^\r\n]*)?)(?=\r?$)": r"\1",
    r"(?m)^(    \d+ registers, )(?=[\d,]+ B dynamic)": r"\g<1>0 B shared, ",  # as release 0.1.0 had it
    r"(?m)^    \d+ registers, ([\d,]+ B shared).*$": r"    [registers], \1",
    r"(?m)^(<Launch of .*\)), and [\d,]+ B of dynamic shared memory>$": r"\1>",  # not in every release's output
    # int64_t is long, or long long where NVRTC goes without the host's headers
    r"\blong long\b": "long",
    r"\b_Z\w+": lambda symbol: symbol[0].translate(str.maketrans("xy", "lm")),
    # Diffs
    r"(?s)\n\n=== (PTX|SASS): .*": "\n[generated code]",
    r"\n    ((registers|stack|spills) [\d,]+ -> .*|(now|no longer) spills|(PTX|SASS) instructions [\d,]+\b.*)": "",
    r"\n    (dynamic shared|threads) [\d,]+ -> .*": "",  # not in every release's output
    # Binaries
    r"(?s)\A([^\n]+), [\d,]+ bytes([^\n]*)\n *offset +length\n.*": r"\1\2 [layout]",
    r"(?m)^(.+: (ELF file|\.oxart bundles|archive|fatbin|cubin|PTX)), [\d,]+ bytes": r"\1",
    # Faults
    r"in thread \(\d+, \d+, \d+\) of block \(\d+, \d+, \d+\)": "in [a thread]",
    r"(?m)^That thread .*$": "That thread [made an access]",
    # Advice and profiles
    r"(?m)^(Advice for .*), on sm_.*?:": r"\1:",
    r"(?:\n\n| )Left out: .*": "",
    r"(?m)^  SASS: .*$": "  SASS: [instructions]",
    r"(?m)^  (Registers spill to the stack|With [\d,]+ (?=registers|bytes)).*(\n  (?!Why).*)?": "  [figures]",
    r"(?s)\AProfile of ([^\n]+?) on .*": r"Profile of \1 [measured]",
    r"(?s)\A(Profiles compared: [^\n]+)\n.*": r"\1 [measured]",
    # These parts of a plan, and of a profile that could not be measured, are not in every release's output.
    r"\n    sm__ops_path_tensor_\S+|\nmemory_latency:(\n    \S+)+": "",
    r"(?s)\n\n(Counted on the CPU instead, |The CPU could not count this launch instead\. ).*": "",
    # Times, checks and sweeps
    r"(?s)\A(Times? of [^\n]+) on [^\n]+, (with a \w+ L2 cache)\n.*": r"\1 \2 [measured]",
    r"(?s)\A(\S+) takes [^\n]+ Timing its zones changes .*": r"Timeline of \1 [measured]",
    r"(?m)^  The largest error is .*$": "  [the largest error]",
    r"(?m)^(  \S+\[[\d, ]+\]) +is .*, +not .*$": r"\1 [is wrong]",
    r"(?s)\A(Tuning of [^\n]+)\n.*": r"\1 [measured]",
    # Programs
    r"(?m)^[\d.]+ \w?s (±|\+-) .* per loop \(mean .*\)$": "[a time] per loop",
    r"(?<=never ran: )cudaErrorInvalid(Value|Configuration) \(.*?\)": "[an invalid launch]",
    # Broken pins
    r"(?m)^(Expected .*, but .*)\n  (?:at .*, )?in .*(?:\n(?:  |\d{5}).*)*": r"\1",
    r"(?m)^(Expected (?:.*: )?(?:registers|spills|stack|uses|never)[<>]?=.*?, but .*?) (uses|spills|has) .*": r"\1 \2",
}

# These follow when the run names the target, which the saved outputs then cannot know.
TARGET_MASKS = {
    r"(?m)^(Built|Loaded) for (\[the default target\]|sm_\w+( \(.*?\))?)": r"\1 for [a target]",
    r"\bsm_\d+[af]?\b": "[a target]",
}
