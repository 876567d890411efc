#![no_main]

moot_fuzz::target!(ADDRESSES);
