CREATE TABLE car (
    id          INTEGER PRIMARY KEY,
    type_number INTEGER,
    make        TEXT,
    model       TEXT,
    driven_axle TEXT,
    kerb_weight TEXT,
    engine      TEXT,
    vehicle_id  INTEGER
);

INSERT INTO car (id, type_number, make, model, driven_axle, kerb_weight, engine) VALUES
    (1, 18586, 'Škoda', 'Fabia',   'both',  '990',  '1.2 HTP 47 kW'),
    (2, 20413, 'Škoda', 'Octavia', 'front', '1395', '2.0 TDI 110 kW'),
    (3, 31007, 'BMW',   '320d',    'rear',  '-',    'diesel');
