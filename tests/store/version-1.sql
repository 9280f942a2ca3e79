-- A runs.db of schema version 1, with three runs. Every later release must open it whole.
PRAGMA auto_vacuum = FULL;
PRAGMA user_version = 1;
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL UNIQUE,
    link_key BLOB NOT NULL,
    json BLOB NOT NULL
);
CREATE TABLE chunks (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    file INTEGER NOT NULL,
    number INTEGER NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (run, file, number)
);
CREATE VIRTUAL TABLE search USING fts5(
    text, tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0
);
CREATE VIRTUAL TABLE trigrams USING fts5vocab(search, instance);
CREATE TRIGGER unindex AFTER DELETE ON runs BEGIN DELETE FROM search WHERE rowid = old.id; END;
INSERT INTO runs VALUES (1735454086900, '18a7e6e40ea9e438490101b36cb72526', X'F4F983BF06D4757A48760608132464ECB189DF235AE2D819A02A190CABF9D26C', CAST('{"run_id":"18a7e6e40ea9e438490101b36cb72526","request_id":"cbe737c7f80486e530980a65d1eed997","time":"2024-12-29T06:34:46.900+00:00","caller":"operator","outcome":"success","seconds":0.184443,"purpose":"Let me in","program":null,"program_sha256":null,"dry_run":false,"context_keys":[],"code":"tools[''door.unlock''].run(''front'')\nprint(''open'')","stdout":"open\n","stderr":"","error":null,"refusal":null,"result":"null","truncated":[],"cut":[],"tool_calls":[{"name":"door.unlock","effect":"write","outcome":"ok","time":0.151295,"approval":"approved","error":null,"arguments":{"door":"front"}}],"files":[],"files_omitted":[]}' AS BLOB));
INSERT INTO runs VALUES (1735454087106, 'eaaf4d0a01a70904356a6b51f1318a0f', X'463C86BAC85940B1B893A4D8835F53EBF535E8BE25F3F06CDB3BA576E46A8D57', CAST('{"run_id":"eaaf4d0a01a70904356a6b51f1318a0f","request_id":"9674c877c8fb82f3787ac253f746d019","time":"2024-12-29T06:34:47.106+00:00","caller":"operator","outcome":"success","seconds":0.029419,"purpose":null,"program":null,"program_sha256":null,"dry_run":false,"context_keys":[],"code":"open(''chart.png'', ''wb'').write(bytes.fromhex(''89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de0000000c49444154789c63f8cfc0000003010100c9fe92ef0000000049454e44ae426082''))","stdout":"","stderr":"","error":null,"refusal":null,"result":"69","truncated":[],"cut":[],"tool_calls":[],"files":[{"name":"chart.png","media_type":"image/png","size":69,"url":null}],"files_omitted":[]}' AS BLOB));
INSERT INTO runs VALUES (1735454087162, '77691d7879d71bd540c2f4f953a7c328', X'DFA01F9DD4CC012ABF7BBA7E0F7FE124489D473F5FB3A4B437D41F81D5080BD4', CAST('{"run_id":"77691d7879d71bd540c2f4f953a7c328","request_id":"f7a77de56f95115b8151ff634122e394","time":"2024-12-29T06:34:47.162+00:00","caller":"operator","outcome":"refused","seconds":0.001509,"purpose":null,"program":null,"program_sha256":null,"dry_run":false,"context_keys":[],"code":"import os","stdout":"","stderr":"","error":null,"refusal":"Import of ''os'' is not permitted (line 1): use pathlib and open for files; the modules that can be imported are PIL, __future__, abc, array, ast, asyncio, base64, binascii, bisect, calendar, cmath, collections, collections.abc, colorsys, contextlib, copy, csv, dataclasses, datetime, dateutil, decimal, difflib, door, enum, fractions, functools, graphlib, gzip, hashlib, heapq, hmac, house, html, io, ipaddress, itertools, json, logging, math, matplotlib, mpl_toolkits, numbers, numpy, openpyxl, operator, pandas, pathlib, pprint, pytz, queue, random, re, scipy, seaborn, secrets, sklearn, sqlite3, statistics, string, struct, sys, tabulate, textwrap, time, tomllib, traceback, types, typing, unicodedata, urllib.parse, uuid, warnings, xml.etree.ElementTree, yaml, zipfile, zlib, zoneinfo","result":"","truncated":[],"cut":[],"tool_calls":[],"files":[],"files_omitted":[]}' AS BLOB));
INSERT INTO chunks VALUES (1735454087106, 0, 0, X'89504E470D0A1A0A0000000D4948445200000001000000010802000000907753DE0000000C49444154789C63F8CFC0000003010100C9FE92EF0000000049454E44AE426082');
INSERT INTO search (rowid, text) VALUES (1735454086900, 'tools[''door.unlock''].run(''front'')
print(''open'')
let me in
door
front

' || char(0xf9931, 0xf89d1, 0xf76d2, 0xfadc7, 0xf4ffc, 0xf71c5, 0xfbc1a, 0xfd833, 0xf47a1, 0xf7f53, 0xf6222, 0xfcac0));
INSERT INTO search (rowid, text) VALUES (1735454087106, 'open(''chart.png'', ''wb'').write(bytes.fromhex(''89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de0000000c49444154789c63f8cfc0000003010100c9fe92ef0000000049454e44ae426082''))

' || char(0xfadc7, 0xf4ffc, 0xf71c5));
INSERT INTO search (rowid, text) VALUES (1735454087162, 'import os

' || char(0xfadc7, 0xf4ffc, 0xf71c5));
