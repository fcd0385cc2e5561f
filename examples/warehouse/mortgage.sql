-- Gives the demo's lender two payments from each client.
CREATE TABLE payment (id INTEGER PRIMARY KEY, clientid INTEGER, paid_on DATE, amount DECIMAL(12, 2));
INSERT INTO payment SELECT 2 * clientid, clientid, '2026-01-15', clientid * 11 % 500 + 100.5 FROM client;
INSERT INTO payment SELECT 2 * clientid + 1, clientid, '2026-02-15', clientid * 11 % 500 + 100.5 FROM client;
