//! The source has no import circles, and no two types of one name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::Visit;
use syn::{Item, UseTree, Visibility};

/// A module, or something in one, from the crate's root.
type Name = Vec<String>;

/// What one file mentions, defines and passes on.
#[derive(Default)]
struct Module {
    paths: Vec<Name>,
    exports: Vec<Name>,
    types: Vec<String>,
}

fn leaves(tree: &UseTree, above: &[String]) -> Vec<Name> {
    let with = |name: &syn::Ident| [above, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => leaves(&path.tree, &with(&path.ident)),
        UseTree::Name(leaf) => vec![with(&leaf.ident)],
        UseTree::Rename(leaf) => vec![with(&leaf.ident)],
        UseTree::Glob(_) => vec![above.to_vec()],
        UseTree::Group(group) => group.items.iter().flat_map(|tree| leaves(tree, above)).collect(),
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let list =
            if matches!(item.vis, Visibility::Inherited) { &mut self.paths } else { &mut self.exports };
        list.extend(leaves(&item.tree, &[]));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
    }

    /// Inline modules are tests and seals.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
}

fn read_modules(folder: &Path, name: &[String], modules: &mut BTreeMap<Name, Module>) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let own = if matches!(stem, "mod" | "lib") { name.to_vec() } else { [name, &[stem.into()]].concat() };
        if path.is_dir() && stem != "tests" {
            read_modules(&path, &own, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let file = syn::parse_file(&std::fs::read_to_string(&path).unwrap()).unwrap();
            let module = modules.entry(own).or_default();
            module.visit_file(&file);
            module.types.extend(file.items.iter().filter_map(|item| match item {
                Item::Struct(item) => Some(item.ident.to_string()),
                Item::Enum(item) => Some(item.ident.to_string()),
                Item::Trait(item) => Some(item.ident.to_string()),
                Item::Type(item) => Some(item.ident.to_string()),
                _ => None,
            }));
        }
    }
}

fn modules() -> BTreeMap<Name, Module> {
    let mut modules = BTreeMap::new();
    // Tests run in the crate's folder.
    read_modules(Path::new("src"), &[], &mut modules);
    modules
}

/// The module that defines what `path` names in `here`, if it is this crate's.
fn resolve(modules: &BTreeMap<Name, Module>, here: &[String], path: &[String]) -> Option<Name> {
    let mut module = here.to_vec();
    for (index, segment) in path.iter().enumerate() {
        let child = [&module[..], std::slice::from_ref(segment)].concat();
        match segment.as_str() {
            "crate" => module.clear(),
            "super" => _ = module.pop(),
            "self" => {}
            _ if modules.contains_key(&child) => module = child,
            _ if index == 0 => return None,
            _ => {
                let export = modules[&module].exports.iter().find(|export| export.last() == Some(segment));
                return export.and_then(|export| resolve(modules, &module, export)).or(Some(module));
            }
        }
    }
    Some(module)
}

#[test]
fn no_folder_has_an_import_circle() {
    let modules = modules();
    // From each file or folder to those beside it. A folder's own `mod.rs` serves all that are in it.
    let mut imports: BTreeMap<Name, BTreeSet<Name>> = BTreeMap::new();
    for (from, module) in &modules {
        for to in module.paths.iter().chain(&module.exports).filter_map(|path| resolve(&modules, from, path))
        {
            if let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) {
                imports.entry(from[..=fork].to_vec()).or_default().insert(to[..=fork].to_vec());
            }
        }
    }
    assert!(imports.len() > 50);
    // Only circles are left once all that imports nothing, or that nothing imports, has been peeled off.
    loop {
        let before = imports.clone();
        imports.retain(|from, to| {
            to.retain(|to| before.contains_key(to));
            !to.is_empty() && before.values().any(|others| others.contains(from))
        });
        if imports == before {
            break;
        }
    }
    assert!(imports.is_empty(), "{imports:?}");
}

#[test]
fn no_two_types_have_one_name() {
    let mut owners: BTreeMap<String, Vec<Name>> = BTreeMap::new();
    for (name, module) in modules() {
        module.types.into_iter().for_each(|own| owners.entry(own).or_default().push(name.clone()));
    }
    owners.retain(|_, owners| owners.len() > 1);
    assert!(owners.is_empty(), "{owners:?}");
}
