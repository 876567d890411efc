-- Which trigrams each post's folded text has, by its place in the log. The text itself is not kept.
CREATE VIRTUAL TABLE texts USING fts5 (
    text, tokenize = 'trigram case_sensitive 1', detail = none, content = '', contentless_delete = 1
);

CREATE TABLE progress (
    -- The last entry that was indexed, and its time, which tells this log from another.
    through INTEGER NOT NULL,
    at INTEGER NOT NULL,
    -- Texts that were deleted, and whose trigrams may still be in the file.
    erased INTEGER NOT NULL
) STRICT;
INSERT INTO progress VALUES (0, 0, 0);
