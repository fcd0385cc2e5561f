//! Model-written lists of Czech names and places, roughly the commonest first.

use rand::Rng;
use rand::rngs::StdRng;

pub fn pick<'a, T>(rng: &mut StdRng, items: &'a [T]) -> &'a T {
    &items[rng.random_range(0..items.len())]
}

/// Picks early items more often, as real names and towns are skewed.
pub fn common<'a, T>(rng: &mut StdRng, items: &'a [T]) -> &'a T {
    &items[skewed(rng, items.len())]
}

pub fn skewed(rng: &mut StdRng, len: usize) -> usize {
    (rng.random::<f64>().powf(1.7) * len as f64) as usize
}

/// A man's family name: a common one, or one of a few thousand built from a stem and an ending.
pub fn family_name(rng: &mut StdRng) -> String {
    if rng.random_bool(0.35) {
        common(rng, &FAMILY_NAMES).to_string()
    } else {
        format!("{}{}", pick(rng, &STEMS), pick(rng, &ENDINGS))
    }
}

pub fn feminine(family: &str) -> String {
    let endings = [("ý", "á"), ("í", "í"), ("ek", "ková"), ("ec", "cová"), ("a", "ová")];
    let changed = endings.iter().find_map(|(his, hers)| Some(format!("{}{hers}", family.strip_suffix(his)?)));
    changed.unwrap_or_else(|| format!("{family}ová"))
}

pub fn unaccented(text: &str) -> String {
    const ACCENTED: &str = "áčďéěíňóřšťúůýžÁČĎÉĚÍŇÓŘŠŤÚŮÝŽ";
    const PLAIN: &[u8] = b"acdeeinorstuuyzACDEEINORSTUUYZ";
    let plain = |letter: char| {
        let accent = if letter.is_ascii() { None } else { ACCENTED.chars().position(|it| it == letter) };
        accent.map_or(letter, |at| PLAIN[at].into())
    };
    text.chars().map(plain).collect()
}

#[rustfmt::skip]
pub const MEN: [&str; 70] = [
    "Jiří", "Jan", "Petr", "Josef", "Pavel", "Martin", "Tomáš", "Jaroslav", "Miroslav", "Zdeněk",
    "Václav", "Michal", "František", "Jakub", "Milan", "Karel", "Lukáš", "David", "Vladimír", "Ondřej",
    "Ladislav", "Roman", "Marek", "Stanislav", "Daniel", "Radek", "Antonín", "Vojtěch", "Filip", "Adam",
    "Matěj", "Dominik", "Aleš", "Miloslav", "Jaromír", "Patrik", "Libor", "Jindřich", "Vlastimil",
    "Miloš", "Lubomír", "Štěpán", "Oldřich", "Rudolf", "Matyáš", "Ivan", "Robert", "Luboš", "Radim",
    "Richard", "Vít", "Bohumil", "Šimon", "Rostislav", "Ivo", "Luděk", "Dušan", "Kamil", "Vladislav",
    "Zbyněk", "Viktor", "Bohuslav", "Kryštof", "Alois", "Vítězslav", "René", "Hynek", "Bedřich",
    "Otakar", "Emil",
];

#[rustfmt::skip]
pub const WOMEN: [&str; 70] = [
    "Jana", "Marie", "Eva", "Hana", "Anna", "Lenka", "Kateřina", "Lucie", "Věra", "Alena", "Petra",
    "Veronika", "Jaroslava", "Tereza", "Martina", "Michaela", "Jitka", "Helena", "Ludmila", "Zdeňka",
    "Ivana", "Monika", "Eliška", "Zuzana", "Markéta", "Jarmila", "Barbora", "Jiřina", "Marcela",
    "Kristýna", "Dana", "Dagmar", "Adéla", "Pavla", "Vlasta", "Miroslava", "Andrea", "Irena", "Božena",
    "Klára", "Libuše", "Marta", "Šárka", "Nikola", "Karolína", "Iveta", "Pavlína", "Natálie", "Olga",
    "Blanka", "Gabriela", "Renata", "Aneta", "Simona", "Růžena", "Radka", "Daniela", "Denisa", "Iva",
    "Milada", "Milena", "Romana", "Miloslava", "Miluše", "Ilona", "Anežka", "Soňa", "Kamila",
    "Stanislava", "Naděžda",
];

#[rustfmt::skip]
const FAMILY_NAMES: [&str; 70] = [
    "Novák", "Svoboda", "Novotný", "Dvořák", "Černý", "Procházka", "Kučera", "Veselý", "Horák", "Němec",
    "Marek", "Pospíšil", "Pokorný", "Hájek", "Král", "Jelínek", "Růžička", "Beneš", "Fiala", "Sedláček",
    "Doležal", "Zeman", "Kolář", "Navrátil", "Čermák", "Urban", "Blažek", "Kříž", "Kovář", "Kratochvíl",
    "Bartoš", "Vlček", "Polák", "Musil", "Kopecký", "Šimek", "Konečný", "Malý", "Holub", "Čech",
    "Kadlec", "Dostál", "Soukup", "Šťastný", "Mareš", "Moravec", "Sýkora", "Tichý", "Valenta", "Vávra",
    "Matoušek", "Bláha", "Říha", "Ševčík", "Bureš", "Hruška", "Mašek", "Dušek", "Pavlík", "Havlíček",
    "Janda", "Hrubý", "Mach", "Liška", "Bednář", "Macháček", "Vítek", "Beran", "Toman", "Strnad",
];

#[rustfmt::skip]
const STEMS: [&str; 119] = [
    "Bar", "Bart", "Ben", "Bed", "Blah", "Bor", "Brab", "Brož", "Bub", "Bur", "Cib", "Čap", "Čer", "Dan",
    "Dob", "Dol", "Drah", "Dub", "Dud", "Fil", "Fous", "Gregor", "Hab", "Hal", "Han", "Havl", "Hlav",
    "Hol", "Hon", "Hor", "Hoř", "Hrab", "Hrub", "Hud", "Chal", "Chlad", "Chmel", "Jak", "Jan", "Jar",
    "Jed", "Jir", "Jur", "Kab", "Kal", "Kar", "Klim", "Kob", "Koc", "Kol", "Kop", "Kos", "Kot", "Koub",
    "Koz", "Kram", "Krup", "Kub", "Kud", "Kul", "Lang", "Lip", "Lor", "Luk", "Mach", "Mal", "Mar", "Mat",
    "Mich", "Mik", "Mraz", "Nov", "Ondr", "Pal", "Pavl", "Pech", "Pet", "Pil", "Pol", "Prok", "Rad",
    "Rous", "Ryb", "Řez", "Sed", "Sem", "Skal", "Slav", "Smol", "Sob", "Sok", "Sov", "Stan", "Straš",
    "Such", "Sup", "Šaf", "Šim", "Špal", "Štěp", "Šub", "Tom", "Top", "Trn", "Tur", "Václ", "Val", "Van",
    "Vav", "Vod", "Vojt", "Vol", "Vond", "Vrb", "Zah", "Zel", "Zub", "Žab", "Žil",
];

#[rustfmt::skip]
const ENDINGS: [&str; 24] = [
    "ák", "ek", "ík", "a", "ec", "an", "áček", "íček", "ka", "ský", "ovský", "ický", "ina", "eš", "oun",
    "ář", "al", "il", "ánek", "ínek", "ouš", "ata", "ula", "era",
];

#[rustfmt::skip]
pub const TITLES: [&str; 7] = [
    "Ing.", "Mgr.", "Bc.", "MUDr.", "JUDr.", "PhDr.", "RNDr.",
];

/// Reserved for examples, so that no address is a real one.
#[rustfmt::skip]
pub const MAIL_DOMAINS: [&str; 5] = [
    "example.com", "example.org", "example.net", "posta.example.com", "schranka.example.org",
];

pub const MOBILE_PREFIXES: [u32; 16] =
    [602, 603, 604, 605, 606, 607, 608, 721, 723, 724, 728, 731, 736, 739, 775, 777];

#[rustfmt::skip]
pub const STREETS: [&str; 80] = [
    "Zahradní", "Krátká", "Nádražní", "Školní", "Polní", "Luční", "Komenského", "Nová", "Husova",
    "Havlíčkova", "Lesní", "Palackého", "Tyršova", "Sportovní", "Smetanova", "Družstevní", "Lipová",
    "Žižkova", "Jiráskova", "Riegrova", "Sadová", "Masarykova", "Hlavní", "Příčná", "Mlýnská", "Dlouhá",
    "Nerudova", "Sokolská", "Dvořákova", "Květná", "Pražská", "Brněnská", "Boženy Němcové", "Na Výsluní",
    "Na Vyhlídce", "U Potoka", "Ke Hřišti", "Pod Lesem", "Za Humny", "náměstí Míru", "náměstí Svobody",
    "Masarykovo náměstí", "Bezručova", "Fügnerova", "Máchova", "Mánesova", "Wolkerova", "Alešova",
    "Erbenova", "Březová", "Jabloňová", "Slunečná", "Spojovací", "Tovární", "Úzká", "Větrná", "Vodní",
    "Zámecká", "Kostelní", "Lidická", "Okružní", "Růžová", "Jasmínová", "Hřbitovní", "Revoluční",
    "Dukelská", "Štefánikova", "Purkyňova", "Jungmannova", "Vrchlického", "Čechova", "Kollárova",
    "Resslova", "Rybniční", "Topolová", "Javorová", "Šeříková", "Horní", "Dolní", "Severní",
];

pub struct City {
    pub name: &'static str,
    pub postcodes: &'static [u32],
}

pub const CITIES: [City; 40] = [
    City {
        name: "Praha",
        postcodes: &[11000, 12000, 13000, 14000, 15000, 16000, 17000, 18000, 19000, 10000],
    },
    City { name: "Brno", postcodes: &[60200, 61200, 61600, 62100, 63500] },
    City { name: "Ostrava", postcodes: &[70200, 70800, 71000] },
    City { name: "Plzeň", postcodes: &[30100, 31200, 32300] },
    City { name: "Liberec", postcodes: &[46001, 46006] },
    City { name: "Olomouc", postcodes: &[77900] },
    City { name: "České Budějovice", postcodes: &[37001, 37005] },
    City { name: "Hradec Králové", postcodes: &[50002, 50003] },
    City { name: "Pardubice", postcodes: &[53002, 53003] },
    City { name: "Ústí nad Labem", postcodes: &[40001, 40011] },
    City { name: "Zlín", postcodes: &[76001] },
    City { name: "Havířov", postcodes: &[73601] },
    City { name: "Kladno", postcodes: &[27201] },
    City { name: "Most", postcodes: &[43401] },
    City { name: "Opava", postcodes: &[74601] },
    City { name: "Frýdek-Místek", postcodes: &[73801] },
    City { name: "Jihlava", postcodes: &[58601] },
    City { name: "Teplice", postcodes: &[41501] },
    City { name: "Karviná", postcodes: &[73301] },
    City { name: "Karlovy Vary", postcodes: &[36001] },
    City { name: "Chomutov", postcodes: &[43001] },
    City { name: "Děčín", postcodes: &[40502] },
    City { name: "Mladá Boleslav", postcodes: &[29301] },
    City { name: "Jablonec nad Nisou", postcodes: &[46601] },
    City { name: "Prostějov", postcodes: &[79601] },
    City { name: "Přerov", postcodes: &[75002] },
    City { name: "Česká Lípa", postcodes: &[47001] },
    City { name: "Třebíč", postcodes: &[67401] },
    City { name: "Tábor", postcodes: &[39001] },
    City { name: "Znojmo", postcodes: &[66902] },
    City { name: "Kolín", postcodes: &[28002] },
    City { name: "Příbram", postcodes: &[26101] },
    City { name: "Cheb", postcodes: &[35002] },
    City { name: "Písek", postcodes: &[39701] },
    City { name: "Trutnov", postcodes: &[54101] },
    City { name: "Kroměříž", postcodes: &[76701] },
    City { name: "Šumperk", postcodes: &[78701] },
    City { name: "Vsetín", postcodes: &[75501] },
    City { name: "Litoměřice", postcodes: &[41201] },
    City { name: "Chrudim", postcodes: &[53701] },
];
