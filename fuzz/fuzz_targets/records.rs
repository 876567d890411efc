#![no_main]

moot_fuzz::target!(RECORDS);
