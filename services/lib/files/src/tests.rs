use std::io::{Cursor, Write};

use onefold_model::{FieldType, Region};
use onefold_resolve::clean::Cleaner;

use super::*;

/// The header and each row as "LINE:a|b", a malformed row as "LINE!raw", and an error's message.
fn read_with(bytes: impl AsRef<[u8]>, options: &Options) -> Vec<String> {
    let mut reader = match Reader::new(Cursor::new(bytes.as_ref().to_vec()), options) {
        Ok(reader) => reader,
        Err(error) => return vec![error.to_string()],
    };
    let mut seen = vec![reader.header().join("|")];
    loop {
        match reader.next_row() {
            Ok(Some(Entry::Row(row))) => {
                seen.push(format!("{}:{}", row.line(), row.cells().collect::<Vec<_>>().join("|")))
            }
            Ok(Some(Entry::Malformed(bad))) => {
                seen.push(format!("{}!{}", bad.line, String::from_utf8_lossy(&bad.raw)))
            }
            Ok(None) => return seen,
            Err(error) => return [seen, vec![error.to_string()]].concat(),
        }
    }
}

fn options(format: Format, expected: &[&str]) -> Options {
    Options {
        format: Some(format),
        expected: expected.iter().map(|name| name.to_string()).collect(),
        ..Options::default()
    }
}

fn read(format: Format, bytes: impl AsRef<[u8]>) -> Vec<String> {
    read_with(bytes, &options(format, &[]))
}

fn breaks_off(seen: &[String]) -> bool {
    seen.last().is_some_and(|last| last.contains("breaks off"))
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let saved = [
        "id,name,sum\n1,\"Korl, Edda\",\"1,5\"\n2,Piet,\n",
        "\u{feff}id;name;sum\r\n1;Korl, Edda;1,5\r\n2;Piet;",
        "id\tname\tsum\r1\tKorl, Edda\t1,5\r2\tPiet\t\r",
        "```csv\nid;name;sum\n1;Korl, Edda;1,5\n2;Piet;\n```\n",
        "sep=^\nid^name^sum\n1^Korl, Edda^1,5\n2^Piet^\n",
        "Clients, as of May\n\nid;name;sum\n1;Korl, Edda;1,5\n\n  \n2;Piet;\n;;\n\u{1a}",
        "Exported;2024-05-01;\n;;\nid;name;sum\n1;Korl, Edda;1,5\n2;Piet;\n",
        "id , name, sum\n1, \"Korl, Edda\" , \"1,5\"\n2, Piet, \n",
        "id;name;sum;\n1;Korl, Edda;1,5;\n2;Piet;;\n",
        "id;name;sum\n1;Korl, Edda;1,5;\n2;Piet;;\n",
        "id;name;sum\n1;Korl, Edda;1,5\nid;name;sum\n2;Piet;\n",
    ];
    for text in saved {
        for expected in [&[][..], &["ID"]] {
            let seen = read_with(text, &options(Format::Delimited, expected));
            let cells: Vec<_> =
                seen.iter().map(|row| row.split_once(':').map_or(row.as_str(), |(_, cells)| cells)).collect();
            assert_eq!(cells, ["id|name|sum", "1|Korl, Edda|1,5", "2|Piet|"], "{text:?} {expected:?}");
        }
    }
}

#[test]
fn quoted_values_keep_their_line_breaks_and_quotes() {
    let seen = read(Format::Delimited, "a,b\r\n1,\"x\r\n\r\n\"\"y\"\" \"\r\n2,5\" disk\r\n");
    assert_eq!(seen, ["a|b", "2:1|x\n\n\"y\" ", "5:2|5\" disk"]);
}

#[test]
fn a_malformed_row_is_reported_alone() {
    let text = b"id,name,city\n1,\"Orla,Cork\n2,Bram,Ely\n3,Korl, Edda,\n4,\"Cleo\",Bath\n5,Ivo\n6,Ji\xf8\xed,Brno\n7,\"x,y\n8,Tilda,Rye\n";
    let expected = [
        "id|name|city",
        "2!1,\"Orla,Cork",
        "3:2|Bram|Ely",
        "4!3,Korl, Edda,",
        "5:4|Cleo|Bath",
        "6!5,Ivo",
        "7!6,Ji\u{fffd}\u{fffd},Brno",
        "8!7,\"x,y",
        "9:8|Tilda|Rye",
    ];
    assert_eq!(read(Format::Delimited, text), expected);
}

#[test]
fn rows_survive_the_edges_of_the_read_buffer() {
    let rows: String = (0..30_000).map(|n| format!("{n},\"é\r\n{n}\"\r\n")).collect();
    let seen = read(Format::Delimited, format!("a,b\r\n{rows}"));
    let expected = (0..30_000).map(|n| format!("{}:{n}|é\n{n}", 2 + 2 * n));
    assert!(seen.into_iter().skip(1).eq(expected));
}

#[test]
fn text_is_read_in_the_stated_encoding() {
    let stated = Options { encoding: "windows-1250".parse().unwrap(), ..Options::default() };
    assert_eq!(read_with(b"id,jm\xe9no\n1,Ji\xf8\xed\n", &stated), ["id|jméno", "2:1|Jiří"]);
    assert!(read(Format::Delimited, b"id,jm\xe9no\n1,Jan\n")[0].contains("state the encoding"));
    let utf16: Vec<u8> = "\u{feff}id\tjméno\n1\tJiří\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(Format::Delimited, utf16), ["id|jméno", "2:1|Jiří"]);
}

#[test]
fn columns_are_found_whatever_their_spelling() {
    let reader =
        Reader::new(Cursor::new(",First Name,No.,a,A,b,b\n1,2,3,4,5,6,7\n"), &Options::default()).unwrap();
    let found = ["column 1", "first_name", "NO", "A"].map(|name| reader.column(name).unwrap());
    assert_eq!(found, [0, 1, 2, 4]);
    assert!(matches!(reader.column("b"), Err(Error::RepeatedColumn(_))));
    assert!(reader.column("frist name").unwrap_err().to_string().contains("First Name"));
}

fn spans() -> Format {
    let column = |name: &str, first, last| FixedColumn { name: name.to_owned(), first, last };
    Format::Fixed(vec![column("id", 1, 3), column("name", 4, 9)])
}

#[test]
fn empty_and_truncated_files_are_errors() {
    for format in [Format::Delimited, Format::JsonLines, Format::Xml, Format::Excel, spans()] {
        assert!(read(format.clone(), "")[0].contains("empty"), "{format:?}");
    }
    assert!(breaks_off(&read(Format::Delimited, "a,b,c\n1,2,3\n4,5")));
    assert!(breaks_off(&read(Format::Delimited, "a,b\n1,2\n4,\"five\nsi")));
    assert!(breaks_off(&read(Format::JsonLines, "{\"a\":1}\n{\"a\":\"tw")));
    assert!(breaks_off(&read(spans(), "1  Orla  \n2  Bram  \n3  Cl")));
    let xml = "<all><c id=\"1\"><n>Orla</n></c><c id=\"2\"><n>Bram</n></c></all>";
    for length in 1..xml.len() {
        assert!(breaks_off(&read(Format::Xml, &xml[..length])), "{}", &xml[..length]);
    }
    let whole = workbook(&[("Clients", CLIENTS)]);
    assert!(read(Format::Excel, &whole[..whole.len() / 2])[0].contains("half copied"));
}

#[test]
fn fixed_width_counts_characters_and_notices_a_shifted_line() {
    let seen =
        read(spans(), "ID NAME  \n1  Jiří  \n\n2  Bram  \n3 Cleo \n4  Tilda \n5  Ivo   \n6    Orlando\n");
    assert_eq!(
        seen,
        ["id|name", "2:1|Jiří", "4:2|Bram", "5!3 Cleo ", "6:4|Tilda", "7:5|Ivo", "8!6    Orlando"]
    );
    assert_eq!(read(spans(), "1  Orla\n2  Ivo\n3  Bram"), ["id|name", "1:1|Orla", "2:2|Ivo", "3:3|Bram"]);
}

#[test]
fn json_lines_keep_digits_and_flatten_objects() {
    let text = "{\"id\":90071992547409931,\"home\":{\"city\":\"Br\\u006eo\"}}\n\n[1]\n{\"ID\":1.50,\"tags\":[1, 2],\"home\":null}\n";
    let seen = read(Format::JsonLines, text);
    assert_eq!(seen, ["id|home.city|tags|home", "1:90071992547409931|Brno||", "3![1]", "4:1.50||[1, 2]|"]);
    let deep = format!("{{\"a\":1}}\n{}1{}\n", "{\"a\":".repeat(100), "}".repeat(100));
    assert!(read(Format::JsonLines, deep)[2].starts_with("2!"));
}

#[test]
fn an_expected_column_that_never_comes_is_known() {
    let text = "{\"id\":1}\n".repeat(2000) + "{\"id\":2,\"Fax\":\"5\"}\n";
    let mut reader = Reader::new(Cursor::new(text), &options(Format::JsonLines, &["fax", "fxa"])).unwrap();
    while reader.next_row().unwrap().is_some() {}
    assert_eq!(reader.unseen_columns().collect::<Vec<_>>(), ["fxa"]);
}

#[test]
fn xml_rows_are_found_inside_wrappers() {
    let text = "<?xml version=\"1.0\"?>\n<export xmlns=\"urn:x\"><made by=\"erp\"/><clients>
        <client id=\"1\"><name> Korl &amp; S&#246;hne </name><home><city>Ulm</city></home><tel>1</tel><tel>2</tel></client>
        <client id=\"2\"><name>Bram</nam></client>
        <client id=\"3\"><name><![CDATA[<Cleo>]]></name></client>
        </clients></export>";
    let expected = [
        "id|name|home.city|tel|tel.2",
        "3:1|Korl & Söhne|Ulm|1|2",
        "4!<client id=\"2\"><name>Bram</nam></client>",
        "5:3|<Cleo>|||",
    ];
    assert_eq!(read(Format::Xml, text), expected);
    let dump = "<dump><row><field name=\"id\">1</field><field name=\"city\">Ulm</field></row></dump>";
    assert_eq!(read(Format::Xml, dump), ["id|city", "1:1|Ulm"]);
    let lone = "<all><c><id>1</id><tel kind=\"a\">5</tel><tel kind=\"b\">6</tel></c></all>";
    assert_eq!(read_with(lone, &options(Format::Xml, &["id"]))[1], "1:1|5|a|6|b");
}

#[test]
fn xml_entities_and_nesting_cannot_blow_up() {
    let text = "<!DOCTYPE a [<!ENTITY big \"boom\">]><a><r><v>&big;</v></r><r><v>1</v></r></a>";
    assert_eq!(read(Format::Xml, text), ["v", "1!<r><v>&big;</v></r>", "1:1"]);
    assert!(read(Format::Xml, "<a>".repeat(10_000))[0].contains("nested"));
}

const CLIENTS: &str = r#"<row r="1"><c r="A1" t="str"><v>Our clients</v></c></row>
    <row r="3"><c r="A3" t="str"><v>No.</v></c><c r="B3" t="str"><v>Born</v></c><c r="C3" t="str"><v>Zip</v></c><c r="D3" t="str"><v>Sum</v></c></row>
    <row r="4"><c r="A4"><v>7804123459</v></c><c r="B4" s="1"><v>29254</v></c><c r="C4" s="2"><v>2134</v></c><c r="D4"><v>0.30000000000000004</v></c></row>
    <row r="6"><c r="A6"><v>2</v></c><c r="D6" t="e"><v>#N/A</v></c></row>"#;

fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    workbook_with("", sheets)
}

fn workbook_with(texts: &str, sheets: &[(&str, &str)]) -> Vec<u8> {
    const OFFICE: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, text: &str| {
        let plain =
            zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        zip.start_file(name, plain).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    };
    let (mut names, mut links) = (String::new(), String::new());
    for (n, (name, rows)) in sheets.iter().enumerate() {
        add(
            &format!("xl/worksheets/{n}.xml"),
            &format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        );
        names += &format!(r#"<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>"#);
        links +=
            &format!(r#"<Relationship Id="r{n}" Type="{OFFICE}/worksheet" Target="worksheets/{n}.xml"/>"#);
    }
    let root = format!(r#"<Relationship Id="r" Type="{OFFICE}/officeDocument" Target="xl/workbook.xml"/>"#);
    add("_rels/.rels", &format!("<Relationships>{root}</Relationships>"));
    add("xl/workbook.xml", &format!(r#"<workbook xmlns:r="{OFFICE}"><sheets>{names}</sheets></workbook>"#));
    add("xl/_rels/workbook.xml.rels", &format!("<Relationships>{links}</Relationships>"));
    add("xl/sharedStrings.xml", &format!("<sst>{texts}</sst>"));
    add(
        "xl/styles.xml",
        r#"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="00000"/></numFmts>
        <cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="164"/></cellXfs></styleSheet>"#,
    );
    zip.finish().unwrap().into_inner()
}

#[test]
fn a_workbook_gives_plain_text_from_the_right_sheet() {
    let bytes = workbook(&[
        ("Notes", r#"<row r="1"><c r="A1" t="str"><v>Read me</v></c></row>"#),
        ("Clients", CLIENTS),
    ]);
    let expected = ["No.|Born|Zip|Sum", "4:7804123459|1980-02-03|02134|0.3", "6:2|||#N/A"];
    assert_eq!(read_with(&bytes, &options(Format::Excel, &["no"])), expected);
    let named = |sheet: &str| {
        read_with(&bytes, &Options { sheet: Some(sheet.to_owned()), ..options(Format::Excel, &[]) })
    };
    assert_eq!(named("clients"), expected);
    assert!(named("Cleints")[0].contains("did you mean `Clients`"));
}

#[test]
fn a_cell_reads_the_same_however_it_is_stored() {
    let texts = r#"<si><t>Name</t></si><si/><si><t>Note</t></si>
        <si><r><rPr><b/></rPr><t>Kr&#225;l</t></r><r><t xml:space="preserve"> &amp; syn</t></r><rPh><t>x</t></rPh></si>
        <si><t>a_x0009_b_x005F_x0009_c_d_x0159__xD83D__xDE00_</t></si>"#;
    let rows = r#"<row><c t="s"><v>0</v></c><c t="s"><v>2</v></c></row>
        <row><c t="s"><v>3</v></c><c t="s"><v>4</v></c></row><row/>
        <row><c s="1"/><c t="inlineStr"><is><t><![CDATA[<in>]]></t></is></c></row>
        <x:row r="9"><x:c t="b"><x:v>1</x:v></x:c><x:c><x:f>1+1</x:f><x:v>2</x:v></x:c></x:row>"#;
    let expected = ["Name|Note", "2:Král & syn|a\tb_x0009_c_dř😀", "4:|<in>", "9:true|2"];
    assert_eq!(read(Format::Excel, workbook_with(texts, &[("All", rows)])), expected);
}

#[test]
fn shared_texts_beyond_what_memory_keeps_are_found_in_any_order() {
    let (count, text) = (1_003, |n: usize| format!("{n}{}", "é".repeat(15_000)));
    let texts: String = (0..count).map(|n| format!("<si><t>{}</t></si>", text(n))).collect();
    let order = || (0..count).chain((0..200).map(|n| n * 613 % count));
    let rows: String = order().map(|n| format!(r#"<row><c t="s"><v>{n}</v></c></row>"#)).collect();
    let seen = read(Format::Excel, workbook_with(&texts, &[("All", &rows)]));
    let expected = order().zip(1..).map(|(n, line)| format!("{line}:{}", text(n)));
    assert!(seen.into_iter().skip(1).eq(expected.skip(1)));
}

#[test]
fn a_workbook_that_cannot_be_trusted_is_refused() {
    let mut garbled = workbook(&[("Clients", CLIENTS)]);
    let at = memchr::memmem::find(&garbled, b"7804123459").unwrap();
    garbled[at] = b'8';
    let sheet = |rows| workbook(&[("All", rows)]);
    for bytes in [
        garbled,
        sheet(r#"<row><c t="s"><v>0</v></c></row>"#),
        sheet(r#"<row><c r="B1"><v>1</v></c><c r="A1"><v>2</v></c></row>"#),
        sheet(r#"<row><c r="ZZZ1"><v>1</v></c></row>"#),
    ] {
        assert!(read(Format::Excel, bytes)[0].contains("the workbook is damaged"));
    }
}

#[test]
fn a_long_sheet_loses_no_row_between_batches() {
    let rows: String =
        (1..=301).map(|n| format!(r#"<row r="{n}"><c r="A{n}"><v>{n}</v></c></row>"#)).collect();
    let seen = read(Format::Excel, workbook(&[("All", &rows)]));
    assert!(seen.into_iter().skip(1).eq((2..=301).map(|n| format!("{n}:{n}"))));
}

#[test]
fn a_folder_of_dictionaries_extends_cleaning() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("Nicknames.txt"), "\u{feff}Tilda = Tils\r\n").unwrap();
    std::fs::write(dir.path().join("postcodes.csv"), "City;Street;Postcode\nBrno;nám. Svobody;602 00\n")
        .unwrap();
    let cleaner = Cleaner::new(Region::Cz, &read_dictionaries(dir.path()).unwrap());
    assert_eq!(cleaner.given_name_roots("tils"), ["tilda"]);
    let (street, city) =
        (cleaner.clean(FieldType::Street, "Náměstí Svobody 8"), cleaner.clean(FieldType::City, "BRNO"));
    assert_eq!(cleaner.postcode_for(Some(&street), &city, None), Some("60200"));

    std::fs::write(dir.path().join("nickname.txt"), "").unwrap();
    let error = read_dictionaries(dir.path()).unwrap_err().to_string();
    assert!(error.contains("nickname.txt") && error.contains("did you mean `nicknames.txt`"), "{error}");
}
