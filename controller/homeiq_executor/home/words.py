"""What a name says that a switch or a cover is, in the languages of Home Assistant's users.

A word matches whole, without case or accents. `*` lets it be part of a longer word, as in German
compounds and in scripts without spaces. Ids are transliterated, so some words are listed twice.
"""
# ruff: noqa: RUF001

import functools
import re

from homeiq_executor.home.house import folded


def _any_of(words: str) -> re.Pattern[str]:
    def pattern(word: str) -> str:
        start = "" if word.startswith("*") else r"(?<![^\W\d])"
        return start + folded(word) + ("" if word.endswith("*") else r"(?![^\W\d])")

    return re.compile("|".join(map(pattern, words.split())))


_FALSE_FRIENDS = _any_of("""
    outdoor* indoor* doorbell* door_bell deurbel* alarm_clock *clock* *block* *flock* *igate *egate
    *agate *atur *atuur *ktur *kultur *aturen *istor *mentor *ventor *门铃* *門鈴* *门厅* *门廊*
    *アウトドア* *インドア* *ドアベル* *ゲートウェイ* *ブロック* *クロック* *창문*
""")
_DOORS = _any_of("""
    *door* *tür *türen türe haustüre *tuer *tuere *deur* porte portes porta portas puerta* *dörr*
    *dør* dor hoveddor fordor ytterdor ovi ulkoovi drzwi dveře dveří *ajtó* kapı* kapi kapisi ușă
    pintu двер* dver* *πόρτα* *דלת* باب الباب *ประตู* *门* *門* *ドア* *扉* *문 *도어*
""")
_GATES = _any_of("""
    *gate *gates barrier* *opener* tor tore *entor *stor hoftor rolltor schiebetor sektionaltor
    drehtor *geltor haupttor kipptor schwingtor hallentor torantrieb* torsteuerung* torimpuls*
    *öffner* *oeffner* schranke *poort* *hek slagboom portail* portillon barrière portón portão
    portone cancello cancelletto cancela verja basculante grind grinden garageport* garasjeport*
    *portti brama bramy bramka furtk* vrata brána branka *kapu kapuja poarta gerbang *ворот* калитк*
    шлагбаум* брама vorota kalitka *שער* *بوابة* *道闸* *大门* *ゲート* *대문* *게이트*
""")
_GUARDS = _any_of("""
    smart_away *lock *locks *locked *locking lockdown latch deadbolt strike buzzer intercom
    *alarm* siren* arm armed disarm security sentry bypass* *valve* stopcock shutoff shut_off
    water_main main_water fireplace ignition recording detection reboot restart *schloss *riegel*
    türsummer *ventil *ventile *ventilen *haupthahn *wasserhahn gaskamin *klep *kraan serrure gâche
    verrou* *vanne cerradura cerrojo *válvula* serratura allarme antifurto *valvola* fechadura *larm
    *lukko *venttiili hälyt* zamek *zaczep rygiel *zawór zár *szelep riasztó kilit* vana *замок
    замка сигнализац* сигналізац* охран* сирен* *клапан* кран zamok klapan κλειδαρι* συναγερμ*
    βαλβίδα *מנעול* *אזעקה* *قفل* *إنذار* *صمام* *锁* *鎖* *阀* *閥* *报警* *警报* *警報* *安防*
    *錠* *鍵* *ロック* *バルブ* *잠금* *밸브* *경보*
""")
# Where cars go in. A cover there may be the door itself, but a switch there is often a lamp's.
_GARAGES = _any_of("""
    *garage* carport driveway entrance *einfahrt oprit garaje* garagem cochera garasje* garaż*
    garázs* garaj* autotalli* гараж* garazh* γκαράζ* *车库* *車庫* *ガレージ* *차고*
""")
_RELAY_WORDS = _any_of("""
    switch relay relais relè schalter taster button trigger toggle pulse impuls control controller
    motor remote open close left right links rechts main channel output shelly sonoff mini plus l
""")
_BLINDS = _any_of("""
    *blind *blinds curtain* shade shades awning* damper *jalousie* *rollo *vorhang *markise
    raffstore* plissee *gordijn* *rideau* store cortina* toldo tenda tende *gardin* zasłon* żaluzj*
    штор* жалюзи *帘* *簾* *カーテン* *ブラインド* *커튼* *블라인드*
""")
_SHUTTERS = _any_of("""
    *shutter* *rollladen* *rolladen* *rolluik* volet* persiana* tapparell* estore* rolet* redőny*
""")
_WINDOWS = _any_of("*window* skylight *fenster* *raam fenêtre ventana finestra janela okno окно")
# The last word of an English, German or Chinese name says what the thing is; in Romance and Slavic
# languages, the first does.
_LAMP = re.compile(
    r"(lights?|lighting|lamps?|lampen?|licht|leuchte|beleuchtung|verlichting|belysning|灯|燈|ライト"
    r"|照明)[ \d]*$|^(luz|luces|luce|luci|lumieres?|eclairage|lampara|lampada|swiatlo|свет)\b"
)
_PLUG = re.compile(r"(\bplug|socket|outlet|steckdose)[ \d]*$")


def is_lamp_or_plug(name: str) -> bool:
    return bool(_LAMP.search(text := folded(name)) or _PLUG.search(text))


def is_blind(name: str) -> bool:
    return any(words.search(folded(name)) for words in (_BLINDS, _SHUTTERS, _WINDOWS))


@functools.lru_cache(2**14)
def is_risky(name: str, domain: str) -> bool:
    """Whether this name of a switch or a cover is that of a door, gate, lock, alarm or valve."""
    text = _FALSE_FRIENDS.sub(" ", folded(name))
    door, gate, garage = (bool(words.search(text)) for words in (_DOORS, _GATES, _GARAGES))
    if domain == "cover":
        # "Patio door shutter" is a shutter, but "garage shutter" may be the way in.
        way_in = gate or garage or (door and not _SHUTTERS.search(text))
        return (way_in and not _BLINDS.search(text)) or bool(_GUARDS.search(text))
    only_a_garage = garage and not _RELAY_WORDS.sub("", _GARAGES.sub("", text)).strip(" 0123456789")
    return bool(door or gate or only_a_garage or _GUARDS.search(text)) and not _LAMP.search(text)
