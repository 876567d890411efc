#![no_main]

moot_fuzz::target!(INVITES);
