#![no_main]

moot_fuzz::target!(LINK_FRAMES);
