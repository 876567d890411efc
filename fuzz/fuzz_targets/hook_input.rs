#![no_main]

moot_fuzz::target!(HOOK_INPUT);
