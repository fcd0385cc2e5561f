-- Gives the demo's bank an account for each client, and one whose client it does not know.
CREATE TABLE account (number INTEGER PRIMARY KEY, client_id INTEGER, product VARCHAR(10), balance DECIMAL(12, 2));
INSERT INTO account SELECT 1000 + id, id, CASE id % 3 WHEN 0 THEN 'SAV' ELSE 'CUR' END, id * 7 % 900 + 0.25 FROM client;
INSERT INTO account VALUES (1, 999999999, 'OLD', 50);

CREATE TABLE product (code VARCHAR(10) PRIMARY KEY, title VARCHAR(40), rate DECIMAL(5, 2));
INSERT INTO product VALUES ('CUR', 'Current account', 0), ('SAV', 'Savings account', 2.5);
