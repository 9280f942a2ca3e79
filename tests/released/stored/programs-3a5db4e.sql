-- programs.db as the service at 3a5db4e wrote it, dumped table by table. Never change it.
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE programs (
        name TEXT PRIMARY KEY,
        active TEXT,                      -- A version, as JSON
        proposal TEXT,                    -- The same
        stopped TEXT,                     -- Why the active version must be approved again
        state TEXT NOT NULL DEFAULT '{}'
    );
CREATE TABLE earlier (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL REFERENCES programs ON DELETE CASCADE,
        sha256 TEXT NOT NULL,
        version TEXT NOT NULL
    );
INSERT INTO programs VALUES ('daily_plug', '{"sha256":"f22acb80e71cd27685b1949f32e24f788f16c1d66d6ffe1907470b3668a3d633","by":"(admin)","time":"2026-12-30T07:39:51.648684+00:00","code":"tools[''house.plug''].run(to=to)\nstate[''runs''] = state.get(''runs'', 0) + 1\nstate[''room''] = ''Küche''\nstate[''runs'']","description":"A test''s program","input":{"type":"object","properties":{"to":{"type":"string","default":"on"}}},"tools":["house.plug"],"writes":["house.plug"],"signature":"daily_plug(*, to: str = ''on'')"}', '{"sha256":"c16e912e211d806f603f83be56e3b7d9fe5597cb64ffb2d0a5911e58ced7fd93","by":"model","time":"2026-12-30T07:39:51.770451+00:00","code":"''proposed''","description":"A test''s program","input":{"type":"object","additionalProperties":false},"tools":[],"writes":[],"signature":"daily_plug()"}', NULL, '{"runs":1,"room":"Küche"}');
INSERT INTO programs VALUES ('only_proposed', NULL, '{"sha256":"6b4f16c495772216693341925c4f7e2c9c19c3730c557750ebb7b2ed1d04abaa","by":"model","time":"2026-12-30T07:39:51.838535+00:00","code":"2","description":"A test''s program","input":{"type":"object","additionalProperties":false},"tools":[],"writes":[],"signature":"only_proposed()"}', NULL, '{}');
INSERT INTO programs VALUES ('halted', '{"sha256":"ca9e38ee9587821d31217bb102610e29c47e5128e50d94b6d307f345f2012198","by":"(admin)","time":"2026-12-30T07:39:51.938693+00:00","code":"3","description":"A test''s program","input":{"type":"object","additionalProperties":false},"tools":["house.do"],"writes":[],"signature":"halted()"}', NULL, 'house.do has become a write', '{}');
INSERT INTO earlier VALUES (1, 'daily_plug', 'f0707d44b1d6212e66d847180808f71bbcdf6ab0864093126c0eb47e79732630', '{"sha256":"f0707d44b1d6212e66d847180808f71bbcdf6ab0864093126c0eb47e79732630","by":"(admin)","time":"2026-12-30T07:39:51.446537+00:00","code":"0","description":"The first version","input":{"type":"object","additionalProperties":false},"tools":[],"writes":[],"signature":"daily_plug()"}');
INSERT INTO earlier VALUES (2, 'daily_plug', '742fdb52ed6a7cb44b07c2bc71417f2fb0f0b85f69a0cbc19977836c2e8e98d2', '{"sha256":"742fdb52ed6a7cb44b07c2bc71417f2fb0f0b85f69a0cbc19977836c2e8e98d2","by":"(admin)","time":"2026-12-30T07:39:51.538380+00:00","code":"1","description":"The second version","input":{"type":"object","additionalProperties":false},"tools":[],"writes":[],"signature":"daily_plug()"}');
PRAGMA user_version = 1;
COMMIT;
