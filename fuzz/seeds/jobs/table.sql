-- A table; and more.
CREATE TABLE IF NOT EXISTS "a b" (id bigint, note text DEFAULT 'x,(', amount decimal(12, 2), PRIMARY KEY (id));
DO $f$ BEGIN :no; END $f$; SELECT E'\'', x::date FROM {t}
