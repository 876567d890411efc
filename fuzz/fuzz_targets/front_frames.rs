#![no_main]

moot_fuzz::target!(FRONT_FRAMES);
